"""Names the MIB objects, so that no MIB file is needed, and holds the values read from them."""

import re
from dataclasses import dataclass, field

_MIB2 = "1.3.6.1.2.1"
_PRIVATE = "1.3.6.1.4.1"
_LLDP = "1.0.8802.1.1.2.1"

# fmt: off
_CHILDREN: dict[str, dict[str, int]] = {
    "1.3.6.1.4": {"enterprises": 1},
    "1.3.6.1.2": {"mib-2": 1},
    _MIB2: {"transmission": 10},
    f"{_MIB2}.1": {"sysDescr": 1, "sysObjectID": 2, "sysUpTime": 3, "sysName": 5},
    f"{_MIB2}.25.1": {"hrSystemUptime": 1},
    "1.3.6.1.6.3.10.2.1": {"snmpEngineBoots": 2, "snmpEngineTime": 3},
    "1.3.6.1.6.3.1.1.4": {"snmpTrapOID": 1},
    "1.3.6.1.6.3.1.1.5": {"coldStart": 1, "linkDown": 3, "linkUp": 4},
    f"{_MIB2}.2.2.1": {
        "ifIndex": 1, "ifDescr": 2, "ifType": 3, "ifMtu": 4, "ifSpeed": 5, "ifPhysAddress": 6,
        "ifAdminStatus": 7, "ifOperStatus": 8, "ifLastChange": 9, "ifInDiscards": 13,
        "ifInErrors": 14, "ifOutDiscards": 19, "ifOutErrors": 20,
    },
    f"{_MIB2}.31.1.1.1": {
        "ifName": 1, "ifHCInOctets": 6, "ifHCInUcastPkts": 7, "ifHCInMulticastPkts": 8,
        "ifHCInBroadcastPkts": 9, "ifHCOutOctets": 10, "ifHCOutUcastPkts": 11,
        "ifHCOutMulticastPkts": 12, "ifHCOutBroadcastPkts": 13, "ifHighSpeed": 15, "ifAlias": 18,
        "ifCounterDiscontinuityTime": 19,
    },
    f"{_MIB2}.31.1.2.1": {"ifStackStatus": 3},
    "1.2.840.10006.300.43.1.2.1.1": {"dot3adAggPortAttachedAggID": 13},
    f"{_MIB2}.10.7.2.1": {"dot3StatsFCSErrors": 3, "dot3StatsSymbolErrors": 18},
    f"{_MIB2}.10.7.11.1": {"dot3HCStatsFCSErrors": 2, "dot3HCStatsSymbolErrors": 6},
    f"{_MIB2}.10.7.10.1": {
        "dot3PauseOperMode": 2, "dot3InPauseFrames": 3, "dot3OutPauseFrames": 4,
        "dot3HCInPauseFrames": 5, "dot3HCOutPauseFrames": 6,
    },
    "1.3.111.2.802.1.1.21.1.1.1": {"ieee8021PfcRequests": 2, "ieee8021PfcIndications": 3},
    "1.3.111.2.802.1.1.13.1.5.32962.5.1.2.3.2.1": {"lldpXdot1dcbxLocPFCEnableEnabled": 2},
    "1.3.111.2.802.1.1.13.1.5.32962.5.1.2.4.1": {
        "lldpXdot1dcbxLocApplicationPriorityAEPriority": 3,
    },
    f"{_LLDP}.3.7.1": {"lldpLocPortId": 3, "lldpLocPortDesc": 4},
    f"{_LLDP}.4.1.1": {
        "lldpRemChassisIdSubtype": 4, "lldpRemChassisId": 5, "lldpRemPortIdSubtype": 6,
        "lldpRemPortId": 7, "lldpRemPortDesc": 8, "lldpRemSysName": 9,
        "lldpRemSysCapSupported": 11, "lldpRemSysCapEnabled": 12,
    },
    f"{_MIB2}.47.1.1.1.1": {
        "entPhysicalDescr": 2, "entPhysicalContainedIn": 4, "entPhysicalClass": 5,
        "entPhysicalSoftwareRev": 10, "entPhysicalSerialNum": 11, "entPhysicalMfgName": 12,
        "entPhysicalModelName": 13,
    },
    f"{_MIB2}.47.1.3.2.1": {"entAliasMappingIdentifier": 2},
    f"{_MIB2}.99.1.1.1": {
        "entPhySensorType": 1, "entPhySensorScale": 2, "entPhySensorPrecision": 3,
        "entPhySensorValue": 4, "entPhySensorOperStatus": 5,
    },

    f"{_PRIVATE}.30065.3.6.1.2.1": {"aristaEgressQueuePktsDropped": 6},
    f"{_PRIVATE}.30065.3.11.1.1.1": {
        "aristaPfcPriorityRequests": 3, "aristaPfcPriorityIndications": 4,
    },
    f"{_PRIVATE}.30065.3.11.1.2.1": {"aristaPfcWatchdogTxQueueStuckCount": 4},
    f"{_PRIVATE}.30065.3.12.1.1.1": {
        "aristaEntSensorThresholdLowWarning": 1, "aristaEntSensorThresholdLowCritical": 2,
        "aristaEntSensorThresholdHighWarning": 3, "aristaEntSensorThresholdHighCritical": 4,
    },
    f"{_PRIVATE}.30065.3.13.1.9.1": {
        "aristaEcnQueueCounterEnabled": 3, "aristaEcnQueuePktsMarked": 4,
    },
    f"{_PRIVATE}.30065.3.15.1.1.1": {"aristaIfOperStatusChanges": 8},

    f"{_PRIVATE}.9.9.91.1.1.1.1": {
        "entSensorType": 1, "entSensorScale": 2, "entSensorPrecision": 3, "entSensorValue": 4,
        "entSensorStatus": 5,
    },
    f"{_PRIVATE}.9.9.91.1.2.1.1": {
        "entSensorThresholdSeverity": 2, "entSensorThresholdRelation": 3,
        "entSensorThresholdValue": 4,
    },
    f"{_PRIVATE}.9.9.580.1.4.1.1": {"csqIfTrustState": 2},
    f"{_PRIVATE}.9.9.580.1.5.5.1": {"csqIfQosGroupStatsValue": 4},
    f"{_PRIVATE}.9.9.813.1.1.1": {"cpfcIfRequests": 1, "cpfcIfIndications": 2},
    f"{_PRIVATE}.9.9.813.1.2.1": {"cpfcIfPriorityRequests": 2, "cpfcIfPriorityIndications": 3},
    f"{_PRIVATE}.9.9.813.1.3.1": {"cpfcWatchdogIfQueueShutdowns": 3},
    f"{_PRIVATE}.9.9.813.1.4.1": {"cpfcIfPriorityWaitRx": 2, "cpfcIfPriorityWaitTx": 3},

    f"{_PRIVATE}.2636.3.3.1.1": {"ifJnxCarrierTrans": 26},
    f"{_PRIVATE}.2636.3.15.4.1": {
        "jnxCosQstatTailDropPkts": 11, "jnxCosQstatTotalRedDropPkts": 13,
        "jnxCosQstatTotalDropPkts": 53,
    },
    f"{_PRIVATE}.2636.3.15.11.1": {
        "jnxCosPfcPriorityRequestsTx": 3, "jnxCosPfcPriorityRequestsRx": 4,
    },
    f"{_PRIVATE}.2636.3.15.12.1": {"jnxCosWatchdogTxQueueStuckCount": 3},
    f"{_PRIVATE}.2636.3.60.1.1.1.1": {
        "jnxDomCurrentRxLaserPower": 5, "jnxDomCurrentTxLaserBiasCurrent": 6,
        "jnxDomCurrentTxLaserOutputPower": 7, "jnxDomCurrentModuleTemperature": 8,
        "jnxDomCurrentModuleVoltage": 25,
        **{
            f"jnxDomCurrent{quantity}{level}Threshold": first + offset
            for quantity, first in (
                ("RxLaserPower", 9), ("TxLaserBiasCurrent", 13), ("TxLaserOutputPower", 17),
                ("ModuleTemperature", 21),
            )
            for offset, level in enumerate(("HighAlarm", "LowAlarm", "HighWarning", "LowWarning"))
        },
    },
    f"{_PRIVATE}.2636.3.60.1.2.1.1": {
        "jnxDomCurrentLaneRxLaserPower": 6, "jnxDomCurrentLaneTxLaserBiasCurrent": 7,
        "jnxDomCurrentLaneTxLaserOutputPower": 8,
    },

    f"{_PRIVATE}.40310.2.2.3.1": {
        "clIntInPausePkt": 2, "clIntOutPausePkt": 3,
        **{f"clIntInPfc{priority}Pkt": 4 + 2 * priority for priority in range(8)},
        **{f"clIntOutPfc{priority}Pkt": 5 + 2 * priority for priority in range(8)},
    },
    f"{_PRIVATE}.40310.2.2.5.1": {"clDownCount": 3},
    f"{_PRIVATE}.40310.2.2.6.1": {
        "clIntOutBuffDiscard": 5, "clIntOutWredDiscard": 6, "clIntOutEcnMarked": 7,
    },

    f"{_PRIVATE}.33049.15.1.2.1": {
        "mellanoxQoSPFCRxPausePkts": 3, "mellanoxQoSPFCRxPauseDuration": 4,
        "mellanoxQoSPFCTxPausePkts": 5, "mellanoxQoSPFCTxPauseDuration": 6,
    },
    f"{_PRIVATE}.33049.15.1.4.1": {
        "mellanoxQoSTCUnicastNoBufferDiscard": 8, "mellanoxQoSTCWREDDiscard": 9,
    },
}
# fmt: on

OIDS: dict[str, str] = {
    "iso": "1",
    **{
        name: f"{parent}.{number}"
        for parent, children in _CHILDREN.items()
        for name, number in children.items()
    },
    "sysUpTimeInstance": f"{_MIB2}.1.3.0",
}

Value = int | bytes | str
"""A number, an octet string, or an OID in dotted form."""
Rows = dict[str, Value]
"""One column: the dotted index of each row, and its value."""

TRUE = 1  # SNMP's TruthValue
MAX_TEXT = 255
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")
_MAC_TEXT = re.compile(rb"[0-9a-f]{1,2}(?:[:-][0-9a-f]{1,2}){5}", re.IGNORECASE)
_SPELLING = re.compile(r"(?:[\w-]+::)?\.?([A-Za-z][\w-]*|\d{1,10})((?:\.\d{1,10}){0,127})", re.A)


def to_oid(spelling: str) -> str | None:
    """Convert `.1.3.6`, `iso.3.6` or `IF-MIB::ifName.7` to numbers, if the name is known."""
    match = _SPELLING.fullmatch(spelling)
    if not match:
        return None
    head = match[1] if match[1].isdigit() else OIDS.get(match[1])
    return head and head + match[2]


def oid_order(oid: str) -> tuple[int, ...]:
    """Return a key that sorts OIDs numerically."""
    return tuple(map(int, oid.split("."))) if oid else ()


@dataclass
class Tables:
    """Holds walked columns by OID. A failed column keeps the rows that arrived before it failed."""

    columns: dict[str, Rows] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)

    def rows(self, name: str) -> Rows:
        return self.columns.get(OIDS[name], {})

    def numbers(self, name: str) -> dict[str, int]:
        return {index: value for index, value in self.rows(name).items() if type(value) is int}

    def texts(self, name: str) -> dict[str, str]:
        return {index: text(value) for index, value in self.rows(name).items()}

    def has_failed(self, *names: str) -> bool:
        return any(OIDS[name] in self.failed for name in names)


def text(value: Value | None) -> str:
    """Convert a value to printable text. Agents pad with NULs and spaces, and use any encoding."""
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    return _CONTROL.sub(" ", "" if value is None else str(value)).strip()[:MAX_TEXT]


def mac_address(value: Value | None) -> str | None:
    """Read a MAC address from six bytes, or from text as NX-OS and `snmpwalk` give it."""
    if not isinstance(value, bytes):
        return None
    if _MAC_TEXT.fullmatch(spelled := value.strip(b"\0 ")):
        value = bytes(int(part, 16) for part in re.split(rb"[:-]", spelled))
    return value.hex(":") if len(value) == 6 and any(value) else None
