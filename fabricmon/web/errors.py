"""Answer every error as `{"detail": "one line"}`. The body is never quoted: it may be secret."""

import logging
import sqlite3
import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from fabricmon.model.errors import InputError
from fabricmon.storage.errors import explain, is_damage, sqlite_code
from fabricmon.util.text import printable

log = logging.getLogger(__name__)

MAX_PROBLEMS = 5
LOG_EVERY = 60.0


def error_response(error: HTTPException) -> JSONResponse:
    detail = printable(str(error.detail)).encode(errors="replace").decode()
    return JSONResponse({"detail": detail}, error.status_code, error.headers)


def database_away() -> HTTPException:
    return HTTPException(503, "the database is not answering; try again", {"Retry-After": "5"})


def one_line(problems: Sequence[Any]) -> str:
    """Join pydantic's list of errors into one line."""
    lines = []
    for problem in problems[:MAX_PROBLEMS]:
        steps = [str(step)[:64] for step in problem["loc"]]
        if steps[1:] and steps[0] in ("body", "query", "path"):
            del steps[0]
        message = {"extra_forbidden": "unknown key", "missing": "required"}.get(
            problem["type"], problem["msg"].removeprefix("Value error, ")
        )
        lines.append(f"{'.'.join(steps)}: {message[:1].lower()}{message[1:]}".removeprefix(": "))
    if len(problems) > MAX_PROBLEMS:
        lines.append(f"and {len(problems) - MAX_PROBLEMS} more")
    return "; ".join(lines)


def handle_errors(app: FastAPI) -> None:
    quiet_until = 0.0

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> JSONResponse:
        return error_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        return error_response(HTTPException(422, one_line(error.errors())))

    @app.exception_handler(InputError)
    async def unusable(request: Request, error: InputError) -> JSONResponse:
        return error_response(HTTPException(400, str(error)))

    @app.exception_handler(sa.exc.SQLAlchemyError)
    async def away(request: Request, error: sa.exc.SQLAlchemyError) -> JSONResponse:
        nonlocal quiet_until
        if time.monotonic() >= quiet_until:
            quiet_until = time.monotonic() + LOG_EVERY
            path = request.scope["path"]
            log.warning("The database failed a request for %r: %s", path, explain(error))
        if is_damage(error) or sqlite_code(error) == sqlite3.SQLITE_FULL:  # a retry would not help
            return error_response(HTTPException(503, f"cannot use the database: {explain(error)}"))
        return error_response(database_away())

    @app.exception_handler(Exception)
    async def broken(request: Request, error: Exception) -> JSONResponse:
        return error_response(HTTPException(500, "a fault in fabricmon; its log has the details"))
