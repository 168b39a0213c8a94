"""A cabling plan, and the checks that apply to every form of it."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.spelling import looks_like_a_date, plain_key
from fabricmon.model.errors import InputError
from fabricmon.util.text import printable

MAX_BYTES = 32 * 2**20
MAX_ROWS = 250_000
MAX_PROBLEMS = 20
MAX_NAME_LENGTH = 255


@dataclass(frozen=True, slots=True)
class Location:
    place: Place  # with no port, all of the device's
    facts: dict[str, str]  # as in `Port.location`
    fabric: str = ""


@dataclass
class Plan:
    name: str
    links: list[PlannedLink] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was left out, and why

    @cached_property
    def digest(self) -> str:
        """A hash of its cables, which does not depend on the file's order, notes or form."""
        cables = (
            (link.fabric, sorted(map(str, (link.a, link.b))), link.speed_bps) for link in self.links
        )
        return hashlib.sha256(ascii(sorted(map(str, cables))).encode()).hexdigest()


class Problems:
    """Collects the errors in a file, so that the user can fix them all at once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._lines: list[str] = []

    def add(self, line: int, text: str) -> None:
        self._lines.append(printable(f"{self.name}: line {line}: {text}"))
        if len(self._lines) == MAX_PROBLEMS:
            self._lines.append("and perhaps more")
            self.stop_if_any()

    def stop(self, line: int, text: str) -> None:
        self.add(line, text)
        self.stop_if_any()

    def stop_if_any(self) -> None:
        if self._lines:
            raise InputError("\n".join(self._lines))


def is_usable(place: Place, line: int, problems: Problems) -> bool:
    """Check the names of a place, and report one that a spreadsheet or a quote has spoilt."""
    port = place.port or ""
    if max(len(place.device), len(port)) > MAX_NAME_LENGTH:
        problems.add(line, f"a name is longer than {MAX_NAME_LENGTH} characters; is a quote open?")
    elif looks_like_a_date(port):
        problems.add(line, f"the port {port!r} has become a date; format its column as text")
    else:
        return True
    return False


def without_repeats(links: list[PlannedLink], problems: Problems) -> list[PlannedLink]:
    """Drop cables that are listed from both ends, and report any port with two cables."""
    claims: dict[object, tuple[PlannedLink, object]] = {}
    kept = []
    for link in links:
        places = [link.a, link.b] if link.b else [link.a]
        if not all(is_usable(place, link.line, problems) for place in places):
            continue
        keys = [(link.fabric, plain_key(place)) for place in places]
        taken = [(place, *claims[k]) for place, k in zip(places, keys, strict=True) if k in claims]
        if len(set(keys)) < len(keys):
            problems.add(link.line, f"{link.a} is cabled to itself")
        elif not taken:
            claims.update(dict.fromkeys(keys, (link, frozenset(keys))))
            kept.append(link)
        elif (first := taken[0][1]) and taken[0][2] != frozenset(keys):
            cable = f"{first.a} to {first.b or 'a patch panel'}"
            problems.add(
                link.line, f"{taken[0][0]} already has a cable on line {first.line}: {cable}"
            )
        elif first.speed_bps and link.speed_bps and first.speed_bps != link.speed_bps:
            problems.add(link.line, f"line {first.line} gives this cable another speed")
    return kept
