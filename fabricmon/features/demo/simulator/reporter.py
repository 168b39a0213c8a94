"""Turns a pod's arrays into the readings that its sources would give."""

from typing import Any

import numpy as np

from fabricmon.features.demo.simulator.conditions import Conditions
from fabricmon.features.demo.simulator.counters import Counters
from fabricmon.features.demo.simulator.gauges import MODULE_LIMITS, PCIE_LIMITS, Gauges
from fabricmon.features.demo.simulator.names import PodNames
from fabricmon.features.demo.simulator.pod import LastSeen, Visibility
from fabricmon.features.demo.simulator.wiring import LANES, Flags, Floats, Ints, Wiring
from fabricmon.model.reading import (
    FORMAT_VERSION,
    PortReading,
    Reading,
    Subnet,
    SubnetManager,
    Values,
)
from fabricmon.model.signals import INDEX_RANGES, SIGNALS

# fmt: off
_EVERY_PORT = (
    "rx_bytes", "tx_bytes", "rx_packets", "tx_packets", "link_downs", "rx_errors", "tx_discards",
    "fec_bit_errors", "fec_uncorrectable_blocks",
)
_INFINIBAND = (
    "xmit_wait_ticks", "symbol_errors", "link_recoveries", "rx_remote_errors", "rx_relay_errors",
    "link_integrity_errors", "buffer_overruns", "vl15_drops", "rx_constraint_errors",
    "tx_constraint_errors",
)
_ETHERNET = (
    "pfc_rx_frames", "pfc_tx_frames", "pfc_rx_seconds", "pfc_tx_seconds", "crc_errors",
    "rx_discards",
)
_NIC = ("out_of_sequence", "ack_timeouts")
_ROCE_NIC = ("ecn_marked_rx_packets", "cnp_sent", "cnp_handled", "pfc_storm_events")
_ETHERNET_SWITCH = (
    "ecn_marked_tx_packets", "pfc_watchdog_events", "tx_errors", "tx_queue_discards",
)

_RICH_MODULE = (
    "fec_corrected_blocks", "fec_lane_errors", "fec_codewords", "optic_rx_dbm", "optic_tx_dbm",
    "optic_bias_amperes", "optic_temperature_celsius", "optic_supply_volts", *MODULE_LIMITS,
)
_RICH_INFINIBAND = ("raw_ber", "effective_ber", "symbol_ber")
_RICH_ETHERNET = ("rx_priority_bytes", "tx_priority_bytes", "rx_priority_discards")
_RICH_NIC = (
    "sequence_naks", "duplicate_requests", "retries_exceeded", "rnr_naks", "out_of_buffer",
    "completion_errors", "pcie_lanes", *PCIE_LIMITS,
)
_RICH_ROCE_NIC = (
    "retransmits", "cnp_ignored", "pfc_storm_warnings", "pcie_stall_events", "pcie_errors",
    "pcie_read_stall_ratio", "pcie_write_stall_ratio",
)
# fmt: on


def _signals_of(*, infiniband: bool, nic: bool, rich: bool) -> list[str]:
    roce_nic = nic and not infiniband
    groups = (
        (_EVERY_PORT, True),
        (_INFINIBAND if infiniband else _ETHERNET, True),
        (_NIC, nic),
        (_ROCE_NIC, roce_nic),
        (_ETHERNET_SWITCH, not nic and not infiniband),
        (_RICH_MODULE, rich),
        (_RICH_INFINIBAND if infiniband else _RICH_ETHERNET, rich),
        (_RICH_NIC, rich and nic),
        (_RICH_ROCE_NIC, rich and roce_nic),
    )
    return [signal for signals, wanted in groups if wanted for signal in signals]


SOURCE = "simulation"
_RDMA_PRIORITY = "3"
_CONSTANTS = MODULE_LIMITS | PCIE_LIMITS


def _changes(name: str | None) -> int:
    """Return how often a simulated boot id or serial has changed, which is its last part."""
    count = (name or "").rpartition("-")[2]
    return int(count) if count.isdecimal() else 0


class Reporter:
    """Builds readings. They share `peer` and `info` between steps, so do not change those."""

    def __init__(
        self, wiring: Wiring, names: PodNames, view: Visibility, random: np.random.Generator
    ) -> None:
        self._wiring = wiring
        self._names = names
        self._view = view
        self._random = random
        self._skew = random.uniform(-1, 1, wiring.devices) * view.clock_skew
        self._early = random.random(wiring.devices) * view.poll_phase
        self._gauges = Gauges(wiring, random.spawn(1)[0])
        self._phase = random.spawn(1)[0].random(wiring.devices)  # of the slow polls
        self._light: dict[str, Floats] = {}  # as the modules were last read
        self._boots = np.zeros(wiring.devices, int)
        self._swaps = np.zeros(wiring.ports, int)
        is_host = np.arange(wiring.devices) < wiring.pod.hosts
        hidden = {"both": np.zeros_like(is_host), "hosts": ~is_host, "switches": is_host}
        self.watched: Flags = ~hidden[view.devices]

        ports = range(wiring.ports)
        self._peers = [names.as_peer(port) for port in ports]
        self._aliases = [names.aliases(port) for port in ports]
        self._info = [names.port_info(port) if view.rich else {} for port in ports]

    def note_changes(self, conditions: Conditions) -> None:
        """Keep what lasts beyond the fault that caused it: restarts and new modules."""
        self._boots += conditions.restarted
        if self._view.rich and conditions.swapped.any():
            self._swap_modules(conditions.swapped)

    def _swap_modules(self, swapped: Flags) -> None:
        self._swaps += swapped
        self._gauges.replace_modules(swapped)
        for port in np.flatnonzero(swapped).tolist():
            serial = self._names.serial(port, self._swaps[port])
            self._info[port] = self._info[port] | {"module_serial": serial}

    def resume(self, seen: LastSeen) -> None:
        """Repeat the restarts and module swaps of an earlier run."""
        names = self._names
        self._boots[:] = [_changes(seen.boot_ids.get(name)) for name in names.devices]
        places = map(names.place, range(self._wiring.ports))
        swaps = np.array([_changes(seen.module_serials.get(place)) for place in places])
        for done in range(swaps.max()):
            self._swap_modules(swaps > done)

    def readings(
        self, conditions: Conditions, counters: Counters, time: float, seconds: float
    ) -> list[Reading]:
        wiring, names = self._wiring, self._names
        view, is_switch = self._view, np.arange(wiring.devices) >= wiring.pod.hosts
        gauges = self._read_gauges(conditions, counters, time, seconds) if view.rich else {}
        early = self._early
        if view.switch_cache:
            ages = self._random.uniform(0, view.switch_cache, wiring.devices) * is_switch
            early = np.minimum(1, early + ages / seconds)
        ports = self._ports(conditions, self._values(counters, gauges, early))
        reporting = self.watched & ~conditions.off & ~conditions.unwatched
        reporting &= self._random.random(wiring.devices) >= view.loss
        reporting &= ~is_switch | self._is_due(view.switch_interval, time, seconds)
        intervals = np.maximum(seconds, view.switch_interval * is_switch).tolist()
        times = (time - self._early * seconds + self._skew).tolist()
        first_port = wiring.first_port.tolist()
        readings = [
            Reading(
                v=FORMAT_VERSION,
                time=times[device],
                source=SOURCE,
                device=names.devices[device],
                kind=names.kind(device),
                fabric=wiring.pod.fabric,
                boot_id=f"{device:x}-{self._boots[device]}",
                interval=intervals[device],
                ports=ports[first_port[device] : first_port[device + 1]],
                info=names.device_info(device) if self._view.rich else {},
            )
            for device in np.flatnonzero(reporting).tolist()
        ]
        if wiring.pod.infiniband and readings:
            readings[0].subnet = self._subnet(conditions)
        return readings

    def _is_due(self, interval: float, time: float, seconds: float) -> Flags:
        """Return the devices whose turn falls in this step, if each has one in every `interval`."""
        if interval <= seconds:
            return np.ones(self._wiring.devices, bool)
        due: Flags = (time + self._phase * interval) % interval < seconds
        return due

    def _read_gauges(
        self, conditions: Conditions, counters: Counters, time: float, seconds: float
    ) -> dict[str, Floats]:
        gauges = self._gauges.read(conditions, counters.raw_ber)
        due = self._is_due(self._view.optics_interval, time, seconds) | conditions.off
        stale = ~due[self._wiring.device]
        for name, earlier in self._light.items():
            gauges[name][stale] = earlier[stale]
        self._light = {name: each for name, each in gauges.items() if name.startswith("optic_")}
        return gauges

    def _subnet(self, conditions: Conditions) -> Subnet:
        """Describe the subnet. The last two switches run managers; the first alive is master."""
        wiring, names = self._wiring, self._names
        alive = [d for d in wiring.managers if conditions.subnet_managed and not conditions.off[d]]
        managers = tuple(
            SubnetManager(
                guid=str(names.guid(int(wiring.first_port[device]))),
                device=names.devices[device],
                state="master" if device == alive[0] else "standby",
                priority=14 if device == wiring.managers[0] else 8,
            )
            for device in alive
        )
        return Subnet(name=wiring.pod.fabric, managers=managers)

    def _ports(self, conditions: Conditions, values: list[Values]) -> list[PortReading]:
        wiring, pod = self._wiring, self._wiring.pod
        states = np.where(conditions.up, "up", np.where(conditions.shut, "admin_down", "down"))
        states[conditions.up & conditions.inactive] = "init"
        speeds = pod.speed_bps * conditions.lanes / LANES * conditions.lane_speed
        # An InfiniBand host has no LLDP, so only the switch knows who is at the far end.
        knows_peer = conditions.up & ~(wiring.on_host & pod.infiniband)
        columns = (conditions.up, states, speeds, conditions.lanes, knows_peer, conditions.peer)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        peers = self._peers
        ports = [
            PortReading(
                name=self._names.ports[port],
                link_layer=pod.link_layer,
                state=state,
                speed_bps=speed if up else None,
                width=lanes if up else None,
                guid=peers[port].guid,
                mac=peers[port].mac,
                aliases=self._aliases[port],
                peer=peers[peer] if known else None,
                values=values[port],
                info=self._info[port],
            )
            for port, (up, state, speed, lanes, known, peer) in enumerate(rows)
        ]
        for port, changes in conditions.info.items():
            ports[port].info = ports[port].info | changes
        return ports

    def _values(self, counters: Counters, gauges: dict[str, Floats], early: Floats) -> list[Values]:
        """Build every port's values, a column at a time for ports that have the same signals."""
        wiring, view = self._wiring, self._view
        values: list[Values] = [{}] * wiring.ports
        for members, nic, rich in (
            (wiring.on_host, True, view.rich),
            (~wiring.on_host & wiring.cabled, False, view.rich),
            (~wiring.cabled, False, False),
        ):
            ports = np.flatnonzero(members & self.watched[wiring.device])
            available = _signals_of(infiniband=wiring.pod.infiniband, nic=nic, rich=rich)
            signals = [signal for signal in available if signal not in view.without]
            columns = [self._column(signal, ports, counters, gauges, early) for signal in signals]
            for port, row in zip(ports.tolist(), zip(*columns, strict=True), strict=False):
                values[port] = dict(zip(signals, row, strict=True))
        return values

    def _column(
        self, name: str, ports: Ints, counters: Counters, gauges: dict[str, Floats], early: Floats
    ) -> list[Any]:
        signal = SIGNALS[name]
        numbers: list[Any]
        if name in _CONSTANTS:
            numbers = [_CONSTANTS[name]] * len(ports)
        elif signal.kind == "gauge":
            numbers = gauges[name][ports].tolist()
        else:
            counts = counters.read(name, ports, early[self._wiring.device[ports]])
            numbers = (counts if signal.scale == 1 else counts / signal.scale).tolist()
        if signal.index is None:
            return numbers
        if signal.index in ("priority", "queue"):
            return [{_RDMA_PRIORITY: number} for number in numbers]
        keys = [str(index) for index in INDEX_RANGES[signal.index]]
        return [dict(zip(keys, row, strict=False)) for row in numbers]
