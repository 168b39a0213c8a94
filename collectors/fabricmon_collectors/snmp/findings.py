"""What `doctor` says about the switches that answer: their profiles and their blind spots."""

from collections import Counter

from fabricmon.model.collector import Note
from fabricmon_collectors.snmp.switch import Switch

_NAMES_SHOWN = 5
_BLIND_SPOTS = (
    (
        "peer",
        "no LLDP neighbour, so links cannot be joined or storms traced",
        "turn on LLDP, and let the SNMP view include 1.0.8802",
    ),
    (
        "pfc_rx_frames",
        "no PFC counters for each priority",
        "turn on PFC, add a profile for this switch, or use the gnmi collector",
    ),
    (
        "ecn_marked_tx_packets",
        "no ECN counters",
        "Arista needs them turned on; NX-OS, Junos and SONiC have them only over gNMI",
    ),
)


def describe(switches: list[Switch]) -> list[Note]:
    if not switches:
        return [Note("warning", "there is no switch to poll", "add targets or a targets_file")]
    answering = [switch for switch in switches if switch.answered]
    notes = [
        Note("ok", f"{count} of {len(switches)} switches answer with the {name} profile")
        for name, count in Counter(switch.profile_name for switch in answering).items()
    ]
    for signal, what, fix in _BLIND_SPOTS:
        if blind := [switch for switch in answering if signal not in switch.signals]:
            notes.append(Note("info", f"{_names(blind)}: {what}", fix))
    if unplaced := [switch for switch in answering if switch.unplaced_sensors]:
        fix = "let the SNMP view include ENTITY-MIB, or set entity_ports in a profile"
        notes.append(Note("info", f"{_names(unplaced)}: light sensors that name no port", fix))
    return notes


def _names(switches: list[Switch]) -> str:
    shown = ", ".join(switch.name for switch in switches[:_NAMES_SHOWN])
    more = len(switches) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown
