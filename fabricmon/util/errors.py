"""The error of a run that failed. Like `InputError`, it is shown as one line, with no traceback."""


class RunError(Exception):
    """The input was fine but the run failed: exit status 1."""
