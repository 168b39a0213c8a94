"""The shipped deployments give lldpd and mlxlink the rights that they need."""

import grp
import json
import re
import shutil
import subprocess

import pytest

from tests.deploy.rig import DEPLOY, moved, render_chart, run
from tests.support.needs import need_tool, wait_for
from tests.support.netns import VethPair


def agent_pod(*settings):
    return render_chart(*settings)["DaemonSet", "fabricmon-agent"]["spec"]["template"]["spec"]


def test_the_chart_gives_the_rights_for_mlxlink_and_lldpd_only_when_asked():
    [plain] = agent_pod()["containers"]
    assert plain["securityContext"]["capabilities"] == {"drop": ["ALL"], "add": ["NET_ADMIN"]}
    [agent] = agent_pod("agent.mlxlink=true")["containers"]
    assert (agent["securityContext"]["privileged"], agent["securityContext"]["runAsUser"]) == (
        True,
        0,
    )
    assert "/tmp" in {mount["mountPath"] for mount in agent["volumeMounts"]}


def test_systemd_accepts_the_drop_ins(tmp_path):
    unit = shutil.copy(DEPLOY / "systemd/fabricmon-agent.service", tmp_path)
    for name in ("lldp.conf", "mlxlink.conf"):
        text = (DEPLOY / "systemd" / name).read_text()
        moved(text, tmp_path / "fabricmon-agent.service.d" / name, {})
    assert run("systemd-analyze", "verify", "--recursive-errors=no", unit).stderr == ""
    report = run("systemd-analyze", "security", "--offline=true", "--json=short", unit).stdout
    confined = {row["json_field"]: row["set"] for row in json.loads(report)}
    assert not confined["CapabilityBoundingSet_CAP_SYS_ADMIN"]
    assert not confined["CapabilityBoundingSet_CAP_NET_ADMIN"]
    assert confined["CapabilityBoundingSet_CAP_SYS_MODULE"]


def as_container(container, group):
    """Return the command prefix that gives a program this container's rights."""
    added = container["securityContext"]["capabilities"]["add"]
    capabilities = ",".join(["-all", *(f"+{name.lower()}" for name in added)])
    return ["setpriv", "--no-new-privs", f"--groups={group}", f"--bounding-set={capabilities}"]


@pytest.mark.slow
def test_the_charts_lldpd_hears_a_switch_and_both_kinds_of_agent_may_ask_it(tmp_path):
    pod = agent_pod("agent.lldp=true")
    agent, sidecar = pod["containers"]
    [number] = pod["securityContext"]["supplementalGroups"]
    assert f"groupmod --gid {number} _lldpd" in (DEPLOY / "Dockerfile").read_text()
    assert all({"name": "run", "mountPath": "/run"} in c["volumeMounts"] for c in (agent, sidecar))
    group, lldpd = grp.getgrnam("_lldpd").gr_gid, need_tool("lldpd")
    # As in the image, /run is empty and anyone may run lldpcli.
    lldpcli = shutil.copyfile(need_tool("lldpcli"), tmp_path / "lldpcli")
    lldpcli.chmod(0o755)
    private_run = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs run /run && exec "$@"', "-"]
    listener = [*private_run, *as_container(sidecar, group), lldpd, *sidecar["command"][3:]]
    config = moved("configure lldp tx-interval 1\n", tmp_path / "switch.conf", {})
    switch = [*private_run, lldpd, "-d", "-I", "far0", "-L", lldpcli, "-O", config]

    with (
        VethPair() as pair,
        subprocess.Popen(pair.command(*listener, "-L", lldpcli)) as listening,
        subprocess.Popen(pair.command(*switch)) as sending,
    ):

        def heard(rights, *program):
            inside = ["nsenter", f"--target={listening.pid}", "--mount"]
            done = subprocess.run([*inside, *rights, *program], capture_output=True, text=True)
            return re.findall(r"lldp\.(\w+)\.port\.descr=(\w+)", done.stdout)

        def heard_by_pod():
            return heard(as_container(agent, group), lldpcli, "-f", "keyvalue", "show", "neighbors")

        def heard_by_unit(groups):
            numbers = ",".join(str(grp.getgrnam(name).gr_gid) for name in groups)
            user = ["setpriv", "--no-new-privs", "--reuid=65534", "--regid=65534"]
            # Through `env`, as in the unit: setpriv itself could still override file modes.
            return heard([*user, f"--groups={numbers}", "env"], need_tool("lldpctl"), "-fkeyvalue")

        try:
            wait_for(heard_by_pod, "a neighbour", 30)
            assert heard_by_pod() == [("veth0", "far0")]
            drop_in = (DEPLOY / "systemd/lldp.conf").read_text()
            groups = re.search(r"SupplementaryGroups=(.*)", drop_in)[1].split()
            assert heard_by_unit(groups) == [("veth0", "far0")]
            assert [heard_by_unit([one]) for one in groups] == [[], []]
        finally:
            listening.terminate()
            sending.terminate()
