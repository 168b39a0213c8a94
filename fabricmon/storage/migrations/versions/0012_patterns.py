"""Patterns now take host lists. Rewrite the stored ones, so that each matches what it did."""

import json
import re
from fnmatch import fnmatchcase

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_SILENCE_PATTERNS = ("fabric", "device", "port", "rail")


def upgrade() -> None:
    connection = op.get_bind()
    silences = sa.table("silences", *map(sa.column, ("id", *_SILENCE_PATTERNS)))
    for key, *patterns in connection.execute(silences.select()).all():
        # In a silence, brackets and commas stood for themselves.
        new = [pattern and re.sub(r"[\[,]", r"[\g<0>]", pattern) for pattern in patterns]
        if new != patterns:
            change = dict(zip(_SILENCE_PATTERNS, new, strict=True))
            connection.execute(silences.update().where(silences.c.id == key).values(change))

    tokens = sa.table("tokens", sa.column("ingest_grant"))
    for stored in filter(None, connection.scalars(tokens.select().distinct()).all()):
        grant = json.loads(stored)
        lists = {key: [*map(_as_the_shell_read, grant[key])] for key in ("fabrics", "hosts")}
        if grant | lists != grant:
            same = tokens.update().where(tokens.c.ingest_grant == stored)
            connection.execute(same.values(ingest_grant=json.dumps(grant | lists)))


def _as_the_shell_read(pattern: str) -> str:
    """In a token's grant, a comma stood for itself, and brackets for one character."""

    def rewrite(match: re.Match[str]) -> str:
        if match[0] in ("[", ","):
            return f"[{match[0]}]"
        if not re.fullmatch(r"\[[0-9][0-9, -]*\]", match[0]):
            return match[0]
        digits = "".join(digit for digit in "0123456789" if fnmatchcase(digit, match[0]))
        return f"[{digits}]" if digits else "[[]]"

    return re.sub(r"\[[^\]]+\]|[\[,]", rewrite, pattern)
