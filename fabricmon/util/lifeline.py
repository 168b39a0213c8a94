"""Makes a child process, and all that it forks, die when this process does."""

import contextlib
import fcntl
import os
import signal


class Lifeline:
    """A pipe that only this process can write to. Pass `descriptor` to the child, then `tie` it.

    When the last writer of a pipe goes, Linux signals the reader's owner, and any signal and any
    process group may be chosen. So this needs no help from a child that is hung, or from a parent
    that got `kill -9`. PR_SET_PDEATHSIG follows the forking thread, and misses grandchildren.
    """

    def __init__(self) -> None:
        self.descriptor, self._writer = os.pipe()

    def tie(self, process_group: int) -> None:
        fcntl.fcntl(self.descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        with contextlib.suppress(ProcessLookupError):  # it has ended already
            fcntl.fcntl(self.descriptor, fcntl.F_SETOWN, -process_group)
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, os.O_ASYNC)

    def close(self) -> None:
        """Kill what is left of the group."""
        os.close(self._writer)
        os.close(self.descriptor)
