"""A cabling plan, whatever form it came in."""

from dataclasses import dataclass, field

from fabricmon.fabric.intent import PlannedLink
from fabricmon.fabric.names import Place
from fabricmon.fabric.plans.csv_file import LONGEST_CELL, Problems
from fabricmon.fabric.plans.spelling import looks_like_a_date, plain_key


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


def is_usable(place: Place, line: int, problems: Problems) -> bool:
    port = place.port or ""
    if max(len(place.device), len(port)) > LONGEST_CELL:
        problems.add(line, f"a name is longer than {LONGEST_CELL} characters; is a quote open?")
    elif looks_like_a_date(port):
        problems.add(line, f"the port {port!r} has become a date; format its column as text")
    else:
        return True
    return False


def without_repeats(links: list[PlannedLink], problems: Problems) -> list[PlannedLink]:
    """A cable may be listed from each of its ends. A port may have only one cable."""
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
            told = f"{first.a} to {first.b or 'a patch panel'}"
            problems.add(
                link.line, f"{taken[0][0]} already has a cable on line {first.line}: {told}"
            )
        elif first.speed_bps and link.speed_bps and first.speed_bps != link.speed_bps:
            problems.add(link.line, f"line {first.line} gives this cable another speed")
    return kept
