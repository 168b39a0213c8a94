"""The error that a plugin raises for input that it cannot use."""


class InputError(Exception):
    """The arguments, config or input are unusable: one line for the user, and exit status 2."""
