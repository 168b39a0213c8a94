"""Routes whose work stops when their client disconnects."""

import asyncio

from fastapi.routing import APIRoute
from starlette.types import Message, Receive, Scope, Send


class CancellableRoute(APIRoute):
    """A route that is cancelled when its client leaves, also while it streams its answer."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        messages: asyncio.Queue[Message] = asyncio.Queue()

        async def until_disconnect() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                messages.put_nowait(message)

        answering = asyncio.create_task(super().handle(scope, messages.get, send))
        listening = asyncio.create_task(until_disconnect())
        try:
            await asyncio.wait([answering, listening], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            listening.cancel()
