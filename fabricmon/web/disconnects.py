"""Routes whose work stops when their client disconnects."""

import asyncio

from fastapi.routing import APIRoute
from starlette.types import Message, Receive, Scope, Send

from fabricmon.util.tasks import run_until_one_ends


class CancellableRoute(APIRoute):
    """A route that is cancelled when its client leaves, also while it streams its answer."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        messages: asyncio.Queue[Message] = asyncio.Queue()

        async def until_disconnect() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                messages.put_nowait(message)

        await run_until_one_ends(super().handle(scope, messages.get, send), until_disconnect())
