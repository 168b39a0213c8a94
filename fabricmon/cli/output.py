"""How commands show their results: tables, JSON, notes on standard error, and files."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from fabricmon.fabric.names import Place
from fabricmon.model.errors import InputError
from fabricmon.util.text import printable

if TYPE_CHECKING:
    from fabricmon.web.terminal import Line


Format = Literal["table", "json"]
Output = Annotated[Format, typer.Option("--format", case_sensitive=False)]
Row = dict[str, Any]


def format_by_suffix(path: Path | None, formats: object) -> str:
    """Return the file's suffix if it is one of a `Literal` of formats, or else `table`."""
    suffix = path.suffix[1:].lower() if path else ""
    return suffix if suffix in get_args(formats) else "table"


def place_text(end: Row | None) -> str:
    return str(Place(end["device"], end["port"])) if end else "-"


def time_text(text: str | None) -> str:
    return text[:19] + "Z" if text else "-"


def warn(warnings: Iterable[str]) -> None:
    print_stderr(*(f"Warning: {each}" for each in warnings))


def print_stderr(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr, flush=True)


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=1))


def print_table(
    heading: Sequence[str],
    rows: Sequence[Sequence[str]],
    empty: str,
    notes: Sequence[Sequence[str]] = (),
) -> None:
    """Print the rows, each above its `notes`; or `empty` if there are none."""
    from fabricmon.web.terminal import Line, print_lines, table

    print_lines(table(heading, rows, notes) if rows else [Line(empty)])


def write_lines(path: Path | None, lines: "Iterable[Line]") -> None:
    from fabricmon.web.terminal import print_lines

    if path:
        write(path, (f"{line}\n".encode() for line in lines))
    else:
        print_lines(lines)


def write(path: Path | None, chunks: Iterable[bytes]) -> None:
    """Write to a file, or to standard output. A file is replaced whole, or not at all."""
    try:
        if path is None:
            sys.stdout.flush()
            sys.stdout.buffer.writelines(chunks)
            sys.stdout.buffer.flush()
        elif path.is_symlink() or (path.exists() and not path.is_file()):  # as /dev/stdout
            with path.open("wb") as file:
                file.writelines(chunks)
        else:
            _replace(path, chunks)
    except BrokenPipeError:
        raise  # the reader has seen enough
    except OSError as error:
        raise InputError(f"cannot write {path or 'standard output'}: {error.strerror}") from None


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    draft = path.with_name(f".{path.name[:50]}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(chunks)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
