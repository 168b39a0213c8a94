"""Check the versions of firmware and drivers."""

from collections import defaultdict
from collections.abc import Iterator

from pydantic import Field

from fabricmon.fabric import words
from fabricmon.fabric.names import natural_order
from fabricmon.fabric.ports import Device, Port
from fabricmon.features.audit.checks.base import FabricCheck, Outcome, Pattern, Patterns, too_little
from fabricmon.features.audit.report import AuditTable, Cell
from fabricmon.features.audit.subject import Subject
from fabricmon.util.selector import Selector

Versioned = Port | Device
# A guest sees every ConnectX under this name. The firmware's first number reports the chip.
ANY_CONNECTX_FUNCTION = "MT4126"


class Firmware(FabricCheck):
    """Fails a version that is not accepted or, with none stated, not the usual one of its model."""

    versions: dict[Pattern, Patterns] = Field(default_factory=dict)
    """Accepted firmware by model, as `{MT_0000000838: 28.39.*}`. Other models must be uniform."""
    drivers: dict[Pattern, Patterns] = Field(default_factory=dict)
    """Accepted versions by driver, as `{mlx5_core: 24.10-*}`."""
    switches: bool = True
    """Whether switches must report their firmware. Saved InfiniBand output does not give it."""

    def run(self, subject: Subject) -> Outcome:
        groups: dict[tuple[str, str], dict[str, list[Versioned]]] = defaultdict(dict)
        reporting: set[Versioned] = set()
        for what, model, version, part in _versions(subject):
            groups[what, model].setdefault(version, []).append(part)
            if what != "driver":
                reporting |= {part, _device(part)}
        if not groups:
            return too_little(
                "No device reports its model and firmware", "Give ibstat output, or audit a daemon"
            )
        outcome, compared = Outcome(), False
        rows: list[list[Cell]] = []
        for (what, model), versions in sorted(groups.items()):
            compared |= _judge(subject, what, model, versions, outcome)
            rows += [
                [what, model, version, len(parts)] for version, parts in sorted(versions.items())
            ]
        columns = ["Of", "Model or driver", "Version", "Count"]
        outcome.tables.append(AuditTable(title="Versions", columns=columns, rows=rows))
        due = [*subject.fabric.rails.hosts, *(subject.tiers.number if self.switches else ())]
        silent = [each for each in due if subject.must_be_watched(each) and each not in reporting]
        outcome.cannot_judge("Devices that do not report their model and firmware", silent)
        nics = [nic for nic in subject.fabric.rails.cells if nic.device in reporting]
        unread = [
            nic for nic in nics if nic not in reporting and subject.must_be_watched(nic.device)
        ]
        outcome.cannot_judge("NICs that do not report their model and firmware", unread)
        for key, stated in (("versions", self.versions), ("drivers", self.drivers)):
            seen = [model for what, model in groups if (what == "driver") == (key == "drivers")]
            if stated and not any(map(Selector(list(stated)).matches, seen)):
                outcome.cannot_judge(f"`firmware.{key}` names nothing that the fabric reports")
        if not compared:
            outcome.cannot_judge("There is only one of each model; state `firmware.versions`")
        mixed = sum(len(versions) > 1 for versions in groups.values())
        outcome.summary = f"{mixed} of {len(groups)} models and drivers run mixed versions"
        outcome.figure("Odd versions", len(outcome.findings))
        return outcome


def _versions(subject: Subject) -> Iterator[tuple[str, str, str, Versioned]]:
    for device in subject.fabric.ports.devices:
        if "model" in device.info and "firmware" in device.info:
            yield "firmware", device.info["model"], device.info["firmware"], device
        # By board, as a NIC's is: an unmanaged switch reports no model.
        board = device.info.get("board_id") or device.info.get("model")
        if board and "chip_firmware" in device.info:
            yield "chip firmware", board, device.info["chip_firmware"], device
        drivers = set()
        for port in device.ports if device.kind == "host" else ():
            info = port.info
            if "model" in info and "firmware" in info and subject.fabric.table.is_cable[port.row]:
                # ethtool adds the board's id in brackets, where sysfs gives the bare version.
                model, version = info["model"], info["firmware"].partition(" (")[0]
                if model == ANY_CONNECTX_FUNCTION:
                    model += f" of firmware {version.partition('.')[0]}"
                yield "firmware", model, version, port
            if "driver" in info and "driver_version" in info:
                drivers.add((info["driver"], info["driver_version"]))
        yield from (("driver", driver, version, device) for driver, version in sorted(drivers))


def _device(part: Versioned) -> Device:
    return part.device if isinstance(part, Port) else part


def _judge(
    subject: Subject, what: str, model: str, versions: dict[str, list[Versioned]], outcome: Outcome
) -> bool:
    """Fail the odd versions of one model. Return whether there was anything to compare with."""
    criteria = subject.criteria.firmware
    stated = criteria.drivers if what == "driver" else criteria.versions
    accepted = next((each for name, each in stated.items() if Selector(name).matches(model)), None)
    usual = max(versions, key=lambda version: (len(versions[version]), natural_order(version)))
    expected = " or ".join(accepted or [usual])
    for version, parts in versions.items():
        if Selector(accepted).matches(version) if accepted else version == usual:
            continue
        by_device: dict[Device, list[Versioned]] = defaultdict(list)
        for part in parts:
            by_device[_device(part)].append(part)
        for device, its in by_device.items():
            nics = [part.name for part in its if isinstance(part, Port)]
            where = f"{device.name} {words.some(nics, most=8)}".strip()
            against = "the criteria accept" if accepted else f"most of {model} have"
            outcome.add(
                "fail",
                its[0] if len(its) == 1 else device,
                f"{where} has {what} {version}, where {against} {expected}",
                expected=expected,
                actual=version,
                fix=f"Install {what} {expected} for {model}.",
            )
    return bool(accepted) or sum(map(len, versions.values())) > 1
