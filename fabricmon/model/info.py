"""The keys of `info`: facts about a port or a device that change rarely. Values are text."""

from collections.abc import Mapping

PORT_INFO: dict[str, str] = {
    "description": "The port's description on its device",
    "role": "`virtual` (an SR-IOV function on its host, its representor, or a switch's VLAN or "
    "loopback), `aggregation` (SHARP), `lag`, `management` or `storage`; absent on an ordinary "
    "port",
    "lag": "The bond or port channel that this port is a member of",
    "netdev": "The network interface of an RDMA port",
    "other_namespace": "What a pod or container has taken out of the collector's sight: the port's "
    "`netdev`, or its whole RDMA `device`",
    "presumed_peer": "`yes` if no source names the far end, so that it was taken from a plan",
    "physical_link": "`up` on an InfiniBand port that is down although its cable has a link",
    "system_guid": "The GUID that all ports of one adapter share; from saved output only",
    "model": "The adapter's board or part",
    "firmware": "The adapter's firmware version",
    "driver": "The adapter's kernel driver",
    "driver_version": "The version of that driver",
    "pci_address": "The adapter's PCI address, as `0000:1a:00.0`",
    "pcie_bridge": "The address of a bridge above the adapter whose PCIe link is slower than the "
    "adapter's own",
    "gpu_distance": "How the adapter reaches its nearest GPU: `switch` (one PCIe switch), "
    "`root` (one root complex), `numa` (one NUMA node) or `remote`",
    "lid": "The InfiniBand local identifier",
    "pkeys": "InfiniBand partition keys, as `0x7fff,0x8001`",
    "wait_tick_bit_times": "Bit times in one tick of `xmit_wait_ticks`, where it is not 64",
    "could_be": "What both ends of a slow link support, as `4X`; from saved output only",
    "error_details": "Error counters with no signal, as `name=count` pairs between commas; "
    "from saved output only",
    "mtu": "The largest packet, in bytes",
    "fec": "`none`, `firecode`, `rs528`, `rs544`, `rs272`, or `rs` where the code is unknown",
    "medium": "`optical` or `copper`",
    "module_type": "The module's form, as `QSFP-DD`",
    "module_vendor": "The maker of the module or cable",
    "module_part": "Its part number",
    "module_serial": "Its serial number",
    "module_firmware": "The version of its own firmware",
    "module_fault": "`low_power` (its lasers are held off), `failed` (by its own report), "
    "`bad_limits` (a low limit is above a high one) or `none`",
    "diagnosis": "What the port's firmware says is wrong with the link, or `none`",
    "pfc_priorities": "Priorities with PFC on, as `3,4`, or `none`",
    "global_pause": "Link-wide pause: `off`, `rx`, `tx` or `on`",
    "trust": "What picks a packet's priority: `dscp` or `pcp`",
    "dscp_map": "DSCP values and their priorities, as `26:3,48:6`",
    "ecn_priorities": "Priorities with ECN on, as `3`, or `none`",
    "dcqcn": "DCQCN parameters, as sorted `name=value` pairs between commas; on a switch, "
    "its ECN thresholds",
}

MODULE_FACTS = ("module_type", "module_vendor", "module_part", "module_firmware")
"""These keys end with the module that they describe."""

CONDITIONS = ("presumed_peer", "other_namespace", "physical_link", "pcie_bridge", "module_fault")
"""These keys hold only while their source repeats them. Others hold until they are replaced."""

DEVICE_INFO: dict[str, str] = {
    "model": "The switch's model",
    "firmware": "The switch's firmware or operating system version",
    "chip_firmware": "The firmware of an InfiniBand switch's chip, whatever system manages it",
    "board_id": "The board that this firmware is for: its PSID",
    "adaptive_routing": "`on` or `off`, where it can be read",
}


def is_hidden(info: Mapping[str, object]) -> bool:
    """Return whether a port's RDMA device is in another namespace, so that nothing is known."""
    return info.get("other_namespace") == "device"


def physical_link_info(physical_state: str) -> dict[str, str]:
    """Return the `info` of an InfiniBand port that is down, given a state such as `5: LinkUp`."""
    return {"physical_link": "up"} if "linkup" in physical_state.lower().replace("_", "") else {}
