"""What `doctor` says about a subnet: its size, the load of watching it, and the blind spots."""

from fabricmon.model.collector import Note
from fabricmon.model.tools import find_tool
from fabricmon_collectors.ib_fabric.naming import is_factory_name
from fabricmon_collectors.ib_fabric.settings import IbFabricSettings
from fabricmon_collectors.ib_fabric.subnet import KnownSubnet
from fabricmon_collectors.ib_fabric.watch import Target
from fabricmon_collectors.optics.readers import find_mlxlink


def queries_per_second(target: Target, settings: IbFabricSettings, interval: float) -> float:
    """The most that a sound, idle node gets. Until it is asked, it is taken for an old one."""
    ports, linked = len(target.watches), sum(watch.cabled for watch in target.watches)
    wide = target.capabilities is not None and target.capabilities.wide_errors
    each_sweep = linked * (1 if wide else 2)
    if target.is_switch:  # its identity, and the state of idle links to other switches
        fars = [watch.port.far for watch in target.watches if watch.port.far]
        each_sweep += 2 + sum(far.node.kind == "switch" for far in fars)
    status = ports + linked + 1  # PortInfo and FEC counters
    inventory = 3 * ports + 11  # the discovery, FEC modes, partition keys and firmware
    return (
        each_sweep / interval
        + status / max(settings.status_interval, interval)
        + inventory / max(settings.topology_interval, interval)
    )


def describe_subnet(subnet: KnownSubnet, settings: IbFabricSettings, interval: float) -> list[Note]:
    swept = [target for target in subnet.targets if not target.skipped]
    switches = [target for target in swept if target.is_switch]
    linked = sum(watch.cabled for target in swept for watch in target.watches)
    total = sum(queries_per_second(target, settings, interval) for target in swept)
    busiest = max((queries_per_second(t, settings, interval) for t in switches), default=0)
    notes = [
        Note(
            "ok",
            f"subnet of {subnet.name}: {len(switches):,} switches, {len(swept) - len(switches):,} "
            f"adapter ports, {linked:,} linked ports. Sweeping it every {interval:g} s sends up to "
            f"{total:,.0f} queries a second, and up to {busiest:,.1f} to one switch, one at a time",
        )
    ]
    if unnamed := sum(is_factory_name(target.node.device) for target in switches):
        fix = "Name them in a file, and set node_name_map."
        notes.append(Note("info", f"switches with only a factory name: {unnamed}", fix))
    return notes


def blind_spots(settings: IbFabricSettings) -> list[Note]:
    notes = []
    unseen = "cable serials and light levels on the switch side are not read"
    if not settings.cables_per_sweep:
        notes.append(Note("info", f"{unseen}: cables_per_sweep is 0"))
    elif find_mlxlink() is None:
        fix = "Install NVIDIA's MFT or mstflint, or use the ufm collector."
        notes.append(Note("warning", f"{unseen}: mlxlink is not installed", fix))
    if find_tool("smparquery") is None:
        message = "whether adaptive routing is on is not read: smparquery is not installed"
        notes.append(Note("info", message, "Install ibutils2 from NVIDIA's driver packages."))
    return notes
