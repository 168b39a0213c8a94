"""Track a connection: wait longer after each failure, and log only what changes."""

import asyncio
import logging

from fabricmon.util.backoff import backoff

log = logging.getLogger(__name__)

FIRST_PAUSE, LAST_PAUSE = 0.25, 5.0


class ConnectionState:
    def __init__(self, url: str) -> None:
        self.connected = False
        self._url = url
        self._failures = 0
        self._problem = ""
        self._connected_at = 0.0

    def succeeded(self) -> None:
        if not self.connected:
            log.info("connected to %s", self._url)
            self._connected_at = asyncio.get_running_loop().time()
        self.connected, self._problem = True, ""

    async def failed(self, error: BaseException) -> None:
        # Only a connection that lasted resets the back-off: a broker may hang up after each login.
        if self.connected and asyncio.get_running_loop().time() - self._connected_at > LAST_PAUSE:
            self._failures = 0
        problem = str(error) or type(error).__name__
        if "issuer certificate" in problem or "self-signed" in problem:
            problem += "; give the server's authority as `ca_file`"
        if problem != self._problem:
            log.warning("%s: %s; trying again", self._url, problem)
        self.connected, self._problem = False, problem
        self._failures += 1
        await asyncio.sleep(backoff(self._failures, FIRST_PAUSE, LAST_PAUSE))
