"""Check that each NIC is cabled to a leaf of its own rail."""

from fabricmon.fabric import words
from fabricmon.fabric.rail_inference import ENOUGH_HOSTS
from fabricmon.fabric.rails import Misplaced
from fabricmon.features.audit.checks.base import FabricCheck, Outcome, not_applicable, too_little
from fabricmon.features.audit.subject import Subject
from fabricmon.util.text import counted


class RailAlignment(FabricCheck):
    """Fails each misplaced NIC. It does not apply unless the fabric is rail-optimised."""

    def run(self, subject: Subject) -> Outcome:
        rails = subject.fabric.rails
        cabled_hosts = {port.device for port in rails.cells if port.peer}
        if rails.optimised is None or len(cabled_hosts) < ENOUGH_HOSTS:
            return too_little(
                f"The cabling of {counted(len(cabled_hosts), 'host')} is known",
                f"It takes {ENOUGH_HOSTS} hosts to infer each leaf's rail: "
                "give an ibnetdiscover dump, or turn LLDP on",
            )
        if len(rails.cells) == len(rails.hosts) and not rails.optimised:
            return not_applicable("Each host has one NIC")
        if not rails.optimised:
            return not_applicable(
                "The fabric is not rail-optimised: its leaves mix the NICs of a host"
            )
        outcome = Outcome(
            f"{len(rails.misplaced):,} of {len(rails.cells):,} NICs are misplaced, on "
            f"{counted(len(rails.hosts), 'host')} with {counted(len(rails.names), 'rail')}"
        )
        for each in rails.misplaced:
            leaf = each.belongs_on.name if each.belongs_on else f"a leaf of rail {each.rail}"
            outcome.add(
                "fail",
                each.port,
                f"{each.port} is rail {each.rail}, but is on a leaf of rail "
                f"{', '.join(each.leaf_rails)}; it belongs on {leaf}",
                expected=leaf,
                actual=each.port.peer,
                fix=_fix(each, rails.misplaced, leaf),
            )
        unknown = [port for port in rails.cells if not port.peer or not subject.is_fresh(port)]
        outcome.cannot_judge("NICs whose leaf is not known, or no longer reported", unknown)
        outcome.figure("Misplaced NICs", len(rails.misplaced))
        return outcome


def _fix(each: Misplaced, misplaced: list[Misplaced], leaf: str) -> str:
    here = words.located(each.port)
    partners = [
        other.port
        for other in misplaced[:1000]
        if other.port.peer
        and each.port.peer
        and (other.port.peer.device, other.belongs_on) == (each.belongs_on, each.port.peer.device)
    ]
    if partners:
        partner = min(partners, key=lambda port: port.device is not each.port.device)
        return f"Swap the cables at {here} and {words.located(partner)}."
    return f"Move the cable of {here} from {each.port.peer} to {leaf}."
