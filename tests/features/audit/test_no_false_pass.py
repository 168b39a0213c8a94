"""Nothing that is dead, missing, slow or unread may end as a pass."""

import json

import pytest

from fabricmon.detect.engine import EngineSettings
from fabricmon.features.audit.files import Contents, subjects_of
from fabricmon.features.audit.settings import AuditSettings
from fabricmon.features.audit.site import SiteIntent
from tests.features.audit.rig import (
    audit,
    checked,
    command,
    places,
    plan_of,
    ports,
    record,
    set_info,
    unplug,
    write_recording,
)

NIC = ("gpu-003", "mlx5_2/1")
UP, DOWN = ("Active", "LinkUp", 200), ("Down", "Polling", 10)
INIT, SDR = ("Initializing", "LinkUp", 200), ("Active", "LinkUp", 10)
SHUT, SLOW = ("Down", "Disabled", 10), ("Active", "LinkUp", 100)


def ibstat(**hosts):
    """`pdsh ibstat`, from each host's list of NICs. None stands for a NIC that is not there."""
    return "".join(
        f"{host}: {line}\n"
        for host, nics in hosts.items()
        for n, nic in enumerate(nics)
        if nic
        for line in (
            *(f"CA 'mlx5_{n}'", "CA type: MT4123", "Firmware version: 20.1.1", "Port 1:"),
            *(f"State: {nic[0]}", f"Physical state: {nic[1]}", f"Rate: {nic[2]}"),
            "Link layer: InfiniBand",
        )
    )


def hosts(nics, count=4):
    return {f"oak{n}": nics for n in range(1, count + 1)}


@pytest.fixture
def link_speed(tmp_path, capsys):
    def run(text):
        (tmp_path / "saved.txt").write_text(text)
        _, out, _ = command(capsys, "audit", tmp_path / "saved.txt", "--format", "json")
        return next(c for c in json.loads(out)["checks"] if c["check"] == "link_speed")

    return run


@pytest.mark.parametrize(
    ("nics", "verdict", "message"),
    [
        ([UP, DOWN, UP, UP], "fail", "oak9 mlx5_1/1 is down"),
        ([UP, UP, INIT, UP], "fail", "oak9 mlx5_2/1 has a link, but is not active"),
        ([SHUT, UP, UP, UP], "fail", "oak9 mlx5_0/1 is disabled"),
        ([UP, None, UP, UP], "fail", "oak9 has 3 NICs, where comparable hosts have 4; it lacks"),
        ([UP], "warn", "oak9 has 1 NIC, where comparable hosts have 4"),
        ([UP, UP, UP, SDR], "fail", "Link oak9 mlx5_3/1 is slower"),
    ],
)
def test_one_bad_nic(link_speed, nics, verdict, message):
    check = link_speed(ibstat(**hosts([UP] * 4), oak9=nics))
    [finding] = check["findings"]
    assert check["verdict"] == verdict and finding["message"].startswith(message)


@pytest.mark.parametrize(
    ("fabric", "findings"),
    [
        (hosts([UP] * 4) | {"oak9": [DOWN] * 4}, 4),
        (hosts([UP] * 4) | {"oak9": [SLOW] * 4}, 4),
        (hosts([UP]) | {"oak9": [SLOW]}, 1),
        (hosts([UP]) | {f"oak{n}": [SDR] for n in range(5, 10)}, 5),
        (hosts([UP, UP], count=2) | {"oak9": [UP]}, 1),
        (hosts([DOWN, DOWN], count=1), 2),
        (hosts([UP, UP, UP, DOWN], count=1), 1),
        (hosts([INIT] * 4), 1),
    ],
    ids=["dead", "slow", "single", "mostly sdr", "three hosts", "no link", "lone", "no manager"],
)
def test_other_fabrics_that_must_fail(link_speed, fabric, findings):
    check = link_speed(ibstat(**fabric))
    assert (check["verdict"], len(check["findings"])) == ("fail", findings)


def test_a_rail_that_is_down_on_every_host_points_at_the_switch(link_speed):
    findings = link_speed(ibstat(**hosts([UP, UP, DOWN, UP])))["findings"]
    assert len(findings) == 4 and all("check their switch first" in f["fix"] for f in findings)


@pytest.mark.parametrize(
    ("fabric", "verdict"),
    [
        (hosts([UP, DOWN] * 2), "pass"),  # second ports that no host uses
        (hosts([UP] * 4) | {"store1": [UP]}, "pass"),
        (hosts([UP] * 8) | {f"oak2{n}": [UP] * 2 for n in range(3)}, "pass"),
        (hosts([UP, DOWN] * 4, count=1), "insufficient_data"),
        (hosts([UP, DOWN]) | {"oak9": [UP, UP]}, "insufficient_data"),
        (hosts([SDR] * 2), "warn"),
    ],
)
def test_what_may_be_by_design(link_speed, fabric, verdict):
    assert link_speed(ibstat(**fabric))["verdict"] == verdict


def test_one_slow_host_on_a_switch_of_a_dump(link_speed):
    rows = (
        f"SW 1 {n} 0x00000000000000f0 4x {'FDR' if n == 3 else 'EDR'} - "
        f"CA {n + 1} 1 0x00000000000000a{n} ( 'sw' - 'oak{n} HCA-1' )\n"
        f"CA {n + 1} 1 0x00000000000000a{n} 4x {'FDR' if n == 3 else 'EDR'} - "
        f"SW 1 {n} 0x00000000000000f0 ( 'oak{n} HCA-1' - 'sw' )\n"
        for n in range(1, 6)
    )
    assert [f["device"] for f in link_speed("".join(rows))["findings"]] == ["oak3"]


@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("oak5: ssh: connect to host oak5 port 22: No route to host", "insufficient_data"),
        ("oak5: bash: ibstat: command not found", "insufficient_data"),
        ("pdsh@head: oak5: ssh exited with exit code 255", "insufficient_data"),
        ("oak4: ibpanic: [7] main: stat of IB device 'mlx5_4' failed", "insufficient_data"),
        ("oak4: State: Down", "insufficient_data"),  # the lines above it are lost
        ("Acceptance of hall 2, second try", "pass"),
    ],
)
def test_input_that_failed_or_is_damaged(link_speed, line, verdict):
    assert link_speed(f"{ibstat(**hosts([UP] * 4))}{line}\n")["verdict"] == verdict


def test_a_broken_line_of_a_recording_lets_no_check_pass(tmp_path, capsys):
    path = write_recording(tmp_path / "cut.jsonl", record())
    path.write_bytes(path.read_bytes() + b'{"v": 1, "time": 5, "device": "gpu-0')
    _, out, _ = command(capsys, "audit", path, "--format", "json")
    assert not {"pass", "warn"} & {check["verdict"] for check in json.loads(out)["checks"]}


def without(readings, device):
    """Have a device die: it stops reporting, and its neighbours see its links down."""
    for name in {port.name for port in ports(readings, device)}:
        unplug(readings, device, name)
    return [reading for reading in readings if reading.device != device]


@pytest.mark.parametrize("device", ["leaf-03", "spine-02", "gpu-003"])
def test_a_dead_device_is_named_and_its_cables_are_not(device):
    readings = record(steps=12)
    half = len(readings) // 2
    plan = plan_of(readings)
    report = audit(readings[:half] + without(readings[half:], device), plan)
    found = {check.check: check for check in report.checks}
    assert places(found["link_health"]) == places(found["cabling_plan"]) == [(device, None)]
    assert places(found["link_speed"]) == [(device, None)] * (device != "spine-02")
    fixes = [finding.fix for check in report.checks for finding in check.findings]
    assert all(device in fix and "reseat" not in fix.lower() for fix in fixes)


def test_a_switch_that_only_the_plan_knows():
    readings = record()
    plan = plan_of(readings)
    check = checked("cabling_plan", without(readings, "leaf-03"), plan)
    assert [f.message for f in check.findings] == ["leaf-03 is down, with its 8 planned links"]


def test_a_plan_that_names_nics_as_ufm_does():
    plan = "#Fields:StartDevice,StartPort,EndDevice,EndPort\nleaf-03,Port 3,gpu-003 mlx5_2,Port 1\n"
    check = checked("cabling_plan", record(), plan)
    assert "1 planned link: 0 miswired, 0 missing" in check.summary and not check.unjudged


def test_the_advice_for_a_dead_nic_starts_from_the_stated_cause():
    readings = record()
    unplug(readings, *NIC)
    set_info(readings, *NIC, diagnosis="Power budget exceeded")
    [finding] = checked("link_speed", readings).findings
    assert "cannot power this module" in finding.fix and "seated" not in finding.fix


def test_what_a_port_says_of_itself_counts_for_its_health():
    readings = record(steps=2)
    for port in ports(readings, *NIC):
        port.values["bad_signal"] = 1
    set_info(readings, "gpu-001", "mlx5_0/1", module_fault="failed")
    set_info(readings, "gpu-002", "mlx5_0/1", module_fault="bad_limits")
    check = checked("link_health", readings)
    assert places(check) == [("gpu-001", "mlx5_0/1"), NIC]
    assert ["gpu-002 mlx5_0/1"] in [each.examples for each in check.unjudged]


def test_firmware_that_was_not_read_or_not_compared():
    readings = record()
    assert checked("firmware", readings).verdict == "pass"
    assert checked("firmware", readings, versions={"TYPO": "1.*"}).verdict == "insufficient_data"
    set_info(readings, *NIC, firmware=None)
    assert checked("firmware", readings).verdict == "insufficient_data"


def test_a_leaf_whose_uplinks_dropped_is_not_balanced():
    readings = record(steps=6)
    uplinks = {p.name for p in ports(readings, "leaf-03") if p.peer and "spine" in p.peer.device}
    for name in sorted(uplinks)[1:]:
        unplug(readings[len(readings) // 2 :], "leaf-03", name)
    assert ["leaf-03"] in [each.examples for each in checked("path_balance", readings).unjudged]


def test_two_dead_cables_do_not_condemn_a_switch_that_nobody_watches():
    readings = record()
    rows = [row for row in plan_of(readings).splitlines() if "spine" not in row]
    readings = [reading for reading in readings if reading.kind == "host"]
    for host in ("gpu-001", "gpu-002"):
        unplug(readings, host, NIC[1])
    for port in ports(readings):
        port.peer = None
    check = checked("cabling_plan", readings, "\n".join(rows))
    assert places(check) == [("gpu-001", NIC[1]), ("gpu-002", NIC[1])]


def test_a_switch_that_died_between_two_saved_outputs():
    readings = record(steps=2)
    half = len(readings) // 2
    saved = Contents(readings[:half] + without(readings[half:], "leaf-03"))
    [subject] = subjects_of(saved, EngineSettings(), SiteIntent(AuditSettings()))
    assert places(subject.criteria.link_speed.run(subject)) == [("leaf-03", None)]


def test_a_link_that_somebody_shut_neither_fails_nor_passes():
    readings = record(steps=2)
    ports(readings, *NIC)[-1].state = "admin_down"
    assert checked("link_speed", readings).verdict == "insufficient_data"


def under_headings(heading, **fabric):
    """The hosts' output with no prefix, and with a GUID for each NIC."""
    return "".join(
        heading.format(host)
        + ibstat(x=nics)
        .replace("x: ", "")
        .replace("Port 1:", f"System image GUID: {host}\nPort 1:")
        for host, nics in fabric.items()
    )


ANSIBLE = "{} | CHANGED | rc=0 >>\n"


def test_ansible_names_the_hosts(link_speed):
    check = link_speed(under_headings(ANSIBLE, oak9=[UP, DOWN], **hosts([UP, UP])))
    assert [finding["message"] for finding in check["findings"]] == ["oak9 mlx5_1/1 is down"]


@pytest.mark.parametrize(
    ("heading", "more", "why"),
    [
        ("*** {} ***\n", "", "listed again with another GUID"),
        (ANSIBLE, 'oak9 | UNREACHABLE! => {\n"changed": false\n}\n', "oak9: an error"),
        ("op@{}:~$ ibstat\n", "op@oak9:~$ sudo ibstat\nop@oak9:~$ \n", "oak9: ibstat printed noth"),
    ],
)
def test_a_host_that_is_hidden_or_silent_is_no_pass(link_speed, heading, more, why):
    check = link_speed(under_headings(heading, **hosts([UP] * 8)) + more)
    assert check["verdict"] == "insufficient_data" and why in str(check["unjudged"])


@pytest.mark.parametrize("name", ["smi0", "smi-mlx5_0"])
def test_the_planes_of_an_smi_device_are_no_slow_nics(link_speed, name):
    text = ibstat(**hosts([UP, UP]), oak9=[UP, UP, SLOW]).replace("mlx5_2", name)
    assert link_speed(text)["verdict"] == "pass"
