"""Tell which miswired ports belong to one mistake, and how to undo it."""

from collections import defaultdict

from fabricmon.fabric import words
from fabricmon.fabric.intent import Miswired
from fabricmon.fabric.ports import Port


def mistakes(miswired: list[Miswired]) -> list[list[Miswired]]:
    """Group the cables that have taken each other's places, since they are one mistake."""
    touching: dict[Port, list[Miswired]] = defaultdict(list)
    for each in miswired:
        for port in involved(each):
            touching[port].append(each)
    groups, taken = [], set[Port]()
    for first in miswired:
        group, frontier = [], [first]
        while frontier:
            each = frontier.pop()
            if each.port not in taken:
                taken.add(each.port)
                group.append(each)
                frontier += [other for port in involved(each) for other in touching[port]]
        if group:
            groups.append(group)
    return groups


def involved(each: Miswired) -> list[Port]:
    return [*each.port.ends, *(each.wanted_port.ends if each.wanted_port else ())]


def are_crossed(group: list[Miswired]) -> bool:
    return len(group) == 2 and all(
        one.wanted_port and one.wanted_port.peer in (other.port, other.wanted_port)
        for one, other in (group, group[::-1])
    )


def remedy(each: Miswired, group: list[Miswired]) -> str:
    first = group[0]
    if are_crossed(group) and first.wanted_port and (occupant := first.wanted_port.peer):
        return f"Swap the cables at {words.located(first.port)} and {words.located(occupant)}."
    wanted = words.located(each.wanted_port) if each.wanted_port else each.wanted
    return f"Move the cable of {words.located(each.port)} from {each.port.peer} to {wanted}."
