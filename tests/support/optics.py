"""What the optics tools print.

The samples are what ethtool 6.14's decoders print for module memories that we made up.
"""

import json
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "collectors/optics/samples"

_MLXLINK = {
    "Operational Info": {
        "State": "Active",
        "Speed": "IB-NDR",
        "Width": "4x",
        "FEC": "Standard_RS-FEC - (544,514)",
    },
    "Troubleshooting Info": {"Status Opcode": "0", "Recommendation": "No issue was observed"},
    "Module Info": {
        "Identifier": "OSFP",
        "Module State": "Ready state",
        "Cable Type": "Optical Module (separated)",
        "Cable Technology": "850 nm VCSEL",
        "Digital Diagnostic Monitoring": "Yes",
        "Vendor Name": "ACME",
        "Vendor Part Number": "OSFP-SR4",
        "Vendor Serial Number": "M0001",
        "Temperature [C]": "48 [-10..80]",
        "Voltage [mV]": "3250.5 [3100..3500]",
        "Bias Current [mA]": "8.5,8.5,8.6,8.4 [7..11]",
        "Rx Power Current [dBm]": "1.5,0,1.25,-0.5 [-7.4..6]",
        "Tx Power Current [dBm]": "2,2.1,2.2,2.3 [-5.6..6]",
    },
    "Physical Counters and BER Info": {
        "Symbol Errors": "2",
        "Symbol BER": "15E-255",
        "Effective Physical Errors": "5",
        "Effective Physical BER": "1E-16",
        "Raw Physical Errors Per Lane": {"values": ["10", "20", "30", "40"]},
        "Raw Physical BER": "3E-8",
    },
}


def module_text(name):
    return (SAMPLES / f"{name}.txt").read_text()


def mlxlink_sections(changes=None):
    return {
        title: {label: (changes or {}).get(label, value) for label, value in rows.items()}
        for title, rows in _MLXLINK.items()
    }


def mlxlink_json(changes=None, histogram=None):
    sections = mlxlink_sections(changes)
    if histogram:
        rows = {f"Bin {at}": {"values": list(row)} for at, row in enumerate(histogram)}
        sections["Histogram of FEC Errors"] = rows
    status = {"code": 0, "message": "success"}
    return json.dumps({"result": {"output": sections}, "status": status}, indent=2, sort_keys=True)


def mlxlink_failure(message):
    return json.dumps({"status": {"code": 1, "message": message}})
