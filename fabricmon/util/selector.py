"""Match names against the patterns that people write in filters, silences and the config.

A pattern matches in any case, and may hold:

- `*` for any text, and `?` for any one character;
- numbers in brackets, as in Slurm's host lists: `gpu[001-064,070]`;
- any other brackets as the shell reads them, for one character: `mlx5_[01]`, `leaf-[a-d]`;
- several of these between commas: `gpu[001-064],login1`.

A name that itself holds a bracket or a comma can be written as it is. To match only that name,
write `[[]` for its `[`, and `[,]` for its comma.
"""

import fnmatch
import itertools
import math
import re
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, TypeVar

from pydantic import AfterValidator

from fabricmon.model.errors import InputError
from fabricmon.util.hostlist import LONGEST_HOST, MAX_HOSTS, parse_ranges
from fabricmon.util.name_keys import device_key, port_key, short_name

MAX_VALUES = 100  # of one filter
MAX_GLOBS = 1000  # each is tried on every name, whereas a plain name is looked up

_BRACKETS = re.compile(r"(\[(?:\[|[^\[\]]+)\])")
_NUMBERS = re.compile(r"\[[0-9]+(?:-[0-9]+)?(?:, ?[0-9]+(?:-[0-9]+)?)*\]")
_UNCLOSED = re.compile(r"\[[0-9]+[-,][^\[\]]*(?:\[|$)")
_WILDCARD = re.compile(r"[*?\[]")

_Part = str | list[tuple[range, int]]  # a piece of a shell pattern, or numbers with their widths
T = TypeVar("T", bound=str | Iterable[str] | None)


class PatternError(InputError, ValueError):
    """A host list is malformed, or too large."""


class Selector:
    """Selects the names that match any of some patterns.

    A few brackets make sense both to Slurm and to the shell: `[1-24]` is 1 to 24, or one of 1, 2
    and 4. Slurm's reading wins, unless `shell` is set. That is for settings in which a pattern must
    never match more than it would in the shell.
    """

    def __init__(
        self, patterns: str | Iterable[str] | None, *, shell: bool = False, any_case: bool = True
    ) -> None:
        self.patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns or ())
        self._any_case = any_case
        globs = _expand_all(self.patterns, shell)
        self._globs = _Globs(key for glob in globs for key in self._keys(glob))

    @property
    def globs(self) -> set[str]:
        """The patterns, with their lists written out."""
        return self._globs.all

    @cached_property
    def names(self) -> set[str] | None:
        """The names that the patterns list, or None if one of them has a wildcard."""
        if any(_WILDCARD.search(glob.replace("[[]", "")) for glob in self.globs):
            return None
        return {glob.replace("[[]", "[") for glob in self.globs}

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def matches(self, *names: str) -> bool:
        """Return whether any of the names matches a pattern."""
        return any(map(self._matches, names))

    def allows(self, *names: str) -> bool:
        """Return whether any of the names passes a filter. With no patterns, everything does."""
        return not self.patterns or self.matches(*names)

    def _matches(self, name: str) -> bool:
        return any(map(self._globs.match, self._keys(name)))

    def _keys(self, name: str) -> tuple[str, ...]:
        return (name.casefold() if self._any_case else name,)


class DeviceSelector(Selector):
    """Selects devices. `gpu-1` and `gpu-1.a.org` match each other; `gpu-1.b.org` is another."""

    def __init__(self, patterns: str | Iterable[str] | None, *, shell: bool = False) -> None:
        super().__init__(patterns, shell=shell)
        short = (short_name(glob) for glob in self.globs if "." in glob)
        self._short_forms = _Globs(glob for glob in short if not {"*", "?"} & set(glob))

    def _keys(self, name: str) -> tuple[str, ...]:
        return (device_key(name),)

    def _matches(self, name: str) -> bool:
        key, globs = device_key(name), self._globs
        short = short_name(key)
        return globs.match(key) or (self._short_forms if short == key else globs).match(short)


class PortSelector(Selector):
    """Selects ports. `Eth1/1` and `Ethernet1/1` match each other, as do `Port 7` and `7`."""

    def _keys(self, name: str) -> tuple[str, ...]:
        return name.casefold(), port_key(name)


def check_patterns(patterns: T) -> T:
    """Return the patterns unchanged, or raise `PatternError`. It suits a pydantic validator."""
    Selector(patterns)
    return patterns


Patterns = Annotated[tuple[str, ...], AfterValidator(check_patterns)]


def is_pattern(text: str) -> bool:
    """Return whether the text may stand for anything but one name."""
    return bool(_WILDCARD.search(text)) or "," in text


def escape(name: str) -> str:
    """Return a pattern that stands for this one name."""
    return re.sub(r"[*?\[,]", r"[\g<0>]", name)


def split(pattern: str) -> list[str]:
    """Split a list at the commas that are outside brackets."""
    masked = _BRACKETS.sub(lambda match: "_" * len(match[0]), pattern)
    entries = (pattern[slice(*match.span())].strip() for match in re.finditer("[^,]+", masked))
    return [entry for entry in entries if entry]


def shorten(pattern: str, most: int = 4) -> str:
    """Cut a long list to its first entries, for a title or a table."""
    entries = split(pattern)
    if len(entries) <= most:
        return pattern
    return f"{','.join(entries[:most])} and {len(entries) - most:,} more"


class _Globs:
    """A set of shell patterns. Those that are plain names cost nothing to try."""

    def __init__(self, globs: Iterable[str]) -> None:
        self.all = set(globs)
        wild = {glob for glob in self.all if _WILDCARD.search(glob)}
        self._names = self.all - wild
        self._regex = re.compile("|".join(map(fnmatch.translate, sorted(wild))) or "(?!)")

    def match(self, name: str) -> bool:
        return name in self._names or self._regex.match(name) is not None


def _expand_all(patterns: Iterable[str], shell: bool) -> list[str]:
    """Turn patterns into shell patterns. The limits are checked before any list is written out."""
    literal, entries, names, globs = [], [], 0, 0
    for pattern in patterns:
        if not (shell and "[" in pattern):
            literal.append(pattern.replace("[", "[[]"))
        listed = split(pattern)
        # No host's name has a space, so `Mellanox Technologies, Ltd*` is not a list.
        is_list = not any(" " in _BRACKETS.sub("", entry) for entry in listed)
        for entry in listed if is_list else [pattern]:
            parts = _parse(entry, shell)
            count = math.prod(map(_count, parts))
            wild = any(isinstance(part, str) and _WILDCARD.search(part) for part in parts)
            names, globs = names + count, globs + count * wild
            if names > MAX_HOSTS or globs > MAX_GLOBS:
                raise PatternError(
                    f"{pattern[:80]!r} lists too many names; the limit is {MAX_HOSTS:,}, "
                    f"or {MAX_GLOBS:,} with wildcards"
                )
            width = sum(len(part) if isinstance(part, str) else 1 for part in parts)
            if count > 1 and width > LONGEST_HOST:
                raise PatternError(f"a name in {pattern[:80]!r} is over {LONGEST_HOST} characters")
            entries.append(parts)
    choices = (itertools.product(*map(_spell_out, parts)) for parts in entries)
    return literal + ["".join(chosen) for each in choices for chosen in each]


def _parse(entry: str, shell: bool) -> list[_Part]:
    pieces = _BRACKETS.split(entry)
    if any(map(_UNCLOSED.search, pieces[::2])):
        raise PatternError(f"a bracket is not closed in {entry[:80]!r}")
    # A list of single digits means the same as a class, and `*[0-9][0-9][0-9][0-9]` stays small.
    keep_digits = "*" in entry or "?" in entry or len(pieces[1::2]) > 3
    return [
        _parse_brackets(piece, shell, keep_digits) if number % 2 else piece.replace("[", "[[]")
        for number, piece in enumerate(pieces)
    ]


def _parse_brackets(brackets: str, shell: bool, keep_digits: bool) -> _Part:
    """Return the numbers of a host list, or the brackets themselves if they are a shell class."""
    if not _NUMBERS.fullmatch(brackets):
        return brackets
    inside = brackets[1:-1]
    digits = inside.replace("-", "")
    rising = "," not in inside and list(digits) == sorted(set(digits))
    if inside.isdigit() and len(inside) > 1:
        singles = [(range(int(digit), int(digit) + 1), 1) for digit in sorted(set(inside))]
        is_class = len(singles) == len(inside)
        if is_class and (shell or inside[0] != "0" or len(inside) > 4):
            return brackets
        if is_class:  # `[01]` is 0 or 1 to the shell, and 01 to Slurm
            return [*singles, *parse_ranges(inside)]
    elif shell and rising:
        return brackets
    try:
        ranges = parse_ranges(inside)
    except ValueError as error:
        if rising:  # such as `[13-5]`
            return brackets
        raise PatternError(str(error)) from None
    if keep_digits and all(numbers.stop <= 10 and width == 1 for numbers, width in ranges):
        return re.sub("[, ]", "", brackets)
    return ranges


def _count(part: _Part) -> int:
    return 1 if isinstance(part, str) else sum(len(numbers) for numbers, _ in part)


def _spell_out(part: _Part) -> list[str]:
    if isinstance(part, str):
        return [part]
    return [str(number).zfill(width) for numbers, width in part for number in numbers]
