"""What a pod's devices and ports are called, and the facts that they give about themselves."""

from zlib import crc32

from fabricmon.features.demo.simulator.wiring import Wiring
from fabricmon.model.reading import DeviceKind, Peer

_STYLES = ("sequential", "gapped", "pci")
_LOSSLESS = {
    "mtu": "9000",
    "pfc_priorities": "3",
    "global_pause": "off",
    "trust": "dscp",
    "dscp_map": "26:3,48:6",
    "ecn_priorities": "3",
}


class PodNames:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._pod = pod = wiring.pod
        self._prefix = crc32(pod.fabric.encode()) & 0xFFFF  # keeps addresses apart across fabrics
        leaves = wiring.devices - pod.hosts - pod.spines
        self.devices = [
            *(pod.host_names.format(n + 1) for n in range(pod.hosts)),
            *(pod.leaf_names.format(n + 1) for n in range(leaves)),
            *(pod.spine_names.format(n + 1) for n in range(pod.spines)),
        ]
        if len(set(self.devices)) < len(self.devices):
            raise ValueError(f"two devices of {pod.fabric} would share a name")
        self._places = list(zip(wiring.device.tolist(), wiring.slot.tolist(), strict=True))
        self.ports = [self._port_name(*place) for place in self._places]

    def kind(self, device: int) -> DeviceKind:
        return "host" if device < self._pod.hosts else "switch"

    def place(self, port: int) -> tuple[str, str]:
        return self.devices[self._places[port][0]], self.ports[port]

    def _port_name(self, device: int, slot: int) -> str:
        pod = self._pod
        if device >= pod.hosts:
            return pod.port_names.format(slot + 1)
        style = _STYLES[device % len(_STYLES)] if pod.nic_names == "mixed" else pod.nic_names
        if style == "pci":
            return f"{'ib' if pod.infiniband else 'roce'}p{_pci_bus(slot)}s0/1"
        half = pod.rails // 2
        if style == "gapped" and slot >= half:
            return f"mlx5_{half if slot == pod.rails else slot + 2}/1"  # storage sits in the gap
        return f"mlx5_{slot}/1"

    def _netdev(self, slot: int) -> str:
        return f"ibs{slot}" if self._pod.infiniband else f"enp{_pci_bus(slot)}s0np0"

    def aliases(self, port: int) -> tuple[str, ...]:
        device, slot = self._places[port]
        return (self._netdev(slot),) if device < self._pod.hosts else ()

    def _address_owner(self, port: int) -> int:
        """Return the port whose GUID and LID this one uses. All ports of a switch share one."""
        device, slot = self._places[port]
        return port if device < self._pod.hosts else port - slot

    def guid(self, port: int) -> str | None:
        if not self._pod.infiniband:
            return None
        return f"0x0200{self._prefix:04x}{self._address_owner(port):08x}"

    def mac(self, port: int) -> str | None:
        if self._pod.infiniband:
            return None
        return (2 << 40 | self._prefix << 24 | port).to_bytes(6).hex(":")

    def as_peer(self, port: int) -> Peer:
        """Return this port as the far end of its cable names it."""
        device, slot = self._places[port]
        device_name, name = self.place(port)
        if self._pod.foreign_peer_names and device < self._pod.hosts:
            if self._pod.infiniband:
                name = f"HCA-{slot + 1}/1"
            else:
                device_name, name = f"{device_name}.cluster.example", self._netdev(slot)
        kind, guid, mac = self.kind(device), self.guid(port), self.mac(port)
        return Peer(device=device_name, port=name, kind=kind, guid=guid, mac=mac)

    def serial(self, port: int, swaps: int = 0) -> str:
        return f"SIM{self._prefix:04X}{self._wiring.module[port]:06d}-{swaps}"

    def device_info(self, device: int) -> dict[str, str]:
        if device < self._pod.hosts:
            return {}
        if self._pod.infiniband:
            return {"model": "SIM-IB-SWITCH", "firmware": "31.2012.1", "adaptive_routing": "on"}
        return {"model": "SIM-ETH-SWITCH", "firmware": "5.9.1", "adaptive_routing": "off"}

    def port_info(self, port: int) -> dict[str, str]:
        if not self._wiring.cabled[port]:
            return {"description": "spare"}
        pod = self._pod
        device, slot = self._places[port]
        info = {
            "fec": "rs544",
            "medium": "optical",
            "module_type": "OSFP",
            "module_vendor": "Simulated",
            "module_part": "SIM-2DR4" if device >= pod.hosts else "SIM-DR4",
            "module_serial": self.serial(port),
        }
        if pod.infiniband:
            info |= {"mtu": "4096", "lid": str(self._address_owner(port) + 1)}
        else:
            info |= _LOSSLESS
        if device < pod.hosts:
            return info | self._adapter_info(slot)
        return info | {"description": "to " + " ".join(self.place(int(self._wiring.peer[port])))}

    def _adapter_info(self, slot: int) -> dict[str, str]:
        storage = slot == self._pod.rails
        info = {
            "netdev": self._netdev(slot),
            "model": "SIM-STORAGE-NIC" if storage else "SIM-NIC",
            "firmware": "28.39.1002",
            "driver": "mlx5_core",
            "driver_version": "24.10-1.1.4",
            "pci_address": f"0000:{_pci_bus(slot):02x}:00.0",
            "gpu_distance": "numa" if storage else "switch",
        }
        if self._pod.infiniband:
            return info | {"pkeys": "0x7fff,0x8001"}
        return info | {"dcqcn": "rpg_ai_rate=5,rpg_min_rate=1,rpg_time_reset=300"}


def _pci_bus(slot: int) -> int:
    return 0x18 + 13 * slot
