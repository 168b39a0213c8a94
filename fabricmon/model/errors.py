"""Errors whose message is one line for the user, with no traceback."""


class InputError(Exception):
    """The arguments, config or input are unusable: exit status 2."""


class RunError(Exception):
    """The input was fine but the run failed: exit status 1."""
