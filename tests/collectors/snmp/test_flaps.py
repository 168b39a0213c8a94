"""Timelines of polls and traps: each time that a link goes down counts once."""

import pytest

from fabricmon_collectors.snmp.changes import FlapCounter, PolledState, Uptime
from fabricmon_collectors.snmp.mib import OIDS
from tests.collectors.snmp.rig import START
from tests.support.snmp_switch import E, SwitchMib

ARISTA_CHANGES = f"{E}.30065.3.15.1.1.1.8"


def count(timeline):
    """`10:up@3` is a poll at 10 s of a link changed at 3 s; `4:Down@3` is a trap sent at 3 s."""
    flaps = FlapCounter()
    for event in f"1:up@0 {timeline}".split():
        now, state, stamp = event.replace("@", ":").split(":")
        ticks = int(stamp) * 100
        if state.istitle():
            flaps.on_trap(state.lower(), ticks, float(stamp), float(now))
        else:
            flaps.on_poll(
                PolledState(state, 1 if state == "up" else 2, ticks, float(stamp), float(now))
            )
    return flaps.downs


TIMELINES = {
    "quiet": ("10:up@0 20:up@0", 0),
    "down, then up": ("10:down@3 20:down@3 30:up@25", 1),
    "a bounce between polls": ("10:up@4 20:up@4", 1),
    "up and down again between polls": ("10:down@3 20:down@17", 2),
    "no ifLastChange": ("10:down@0 20:up@0 30:down@0", 2),
    "shut and opened": ("10:admin_down@3 20:down@15 30:up@25", 0),
    "traps, then the poll": ("3:Down@3 4:Up@4 10:up@4 20:up@4", 1),
    "three bounces in one interval": ("2:Down@2 3:Up@3 4:Down@4 5:Up@5 6:Down@6 7:Up@7 10:up@7", 3),
    "the poll, then a late trap": ("10:down@9 11:Down@9 12:Up@12 20:up@12", 1),
    "a trap that is stamped a minute late": ("10:down@9 69:Down@69 70:down@9", 1),
    "late traps of a bounce": ("10:up@9 14:Down@8 14:Up@9 20:up@9", 1),
    "an agent that serves a cached state": ("9:Down@9 10:up@0 20:down@9", 1),
    "a second bounce that the cache hides": ("2:Down@2 3:Up@3 8:Down@8 9:Up@9 10:up@3 20:up@9", 2),
    "an inform sent twice": ("3:Down@3 4:Up@4 5:Down@3 10:up@4", 1),
    "a lost linkUp": ("3:Down@3 6:Down@6 10:down@6", 2),
    "a lost linkDown": ("4:Up@4 10:up@4", 1),
    "a bounce with traps, then one without": ("3:Down@3 4:Up@4 10:up@4 20:up@15", 2),
    "a bounce without traps, then one with": ("10:up@4 15:Down@15 16:Up@16 20:up@16", 2),
    "back up, then down with a trap": ("10:down@9 12:Up@12 13:Down@13 20:down@13", 2),
    "traps alone, stamped alike": ("3:Down@0 4:Up@0 5:Down@0 6:Up@0 10:up@0", 2),
    "an old trap hides no later flap": ("3:Down@0 4:Up@0 30:up@0 40:down@0", 2),
}


@pytest.mark.parametrize(("timeline", "downs"), TIMELINES.values(), ids=TIMELINES)
def test_timeline(timeline, downs):
    assert count(timeline) == downs


async def test_if_last_change_counts_bounces_and_dates_a_down(serve, poller):
    mib = SwitchMib()
    polling = poller(serve(mib))
    await polling.collect()
    mib.uptime(101_000)
    mib.link(1, up=True, changed=100_400)
    mib.link(2, up=False, changed=100_750)
    ports = await polling.ports()
    assert [port.values["link_downs"] for port in ports.values()] == [1, 1]
    assert [port.down_times for port in ports.values()] == [(), (START + 17.5,)]
    assert (await polling.ports())["Ethernet2"].down_times == ()


async def test_a_restart_is_no_flap(serve, poller):
    mib = SwitchMib()
    polling = poller(serve(mib))
    await polling.collect()
    mib.uptime(900)
    mib.link(1, up=True, changed=800)
    assert (await polling.ports())["Ethernet1"].values["link_downs"] == 0


@pytest.mark.parametrize("start", [4, 5])
async def test_two_transitions_are_one_flap(serve, poller, start):
    mib = SwitchMib("arista")
    polling = poller(serve(mib))
    downs = []
    # In the third poll the link comes up after its transitions were read.
    for more, up in [(0, True), (1, False), (1, True), (2, True), (6, True)]:
        mib.counter(f"{ARISTA_CHANGES}.1", start + more)
        mib.link(1, up, changed=500 + more)
        downs.append((await polling.ports())["Ethernet1"].values["link_downs"])
    assert downs == [2, 3, 3, 3, 5]


async def test_the_switchs_count_is_never_replaced_by_our_own(serve, poller):
    mib = SwitchMib("arista")
    mib.counter(f"{ARISTA_CHANGES}.1", 40)
    agent = serve(mib)
    polling = poller(agent)
    await polling.collect()
    agent.failing = [ARISTA_CHANGES]
    assert "link_downs" not in (await polling.ports())["Ethernet1"].values


async def test_a_counter_that_appears_later_is_no_burst_of_flaps(serve, poller):
    mib = SwitchMib("arista")
    polling = poller(serve(mib))
    await polling.collect()
    mib.counter(f"{ARISTA_CHANGES}.1", 40)
    assert (await polling.ports())["Ethernet1"].values["link_downs"] == 0


def boot_ids(*polls):
    """Feed polls of (time, agent uptime, host uptime, snmpEngineBoots), with times in seconds."""
    uptime, seen = Uptime(), []
    for now, agent, host, boots in polls:
        given = {"sysUpTime": agent * 100, "hrSystemUptime": host and host * 100}
        scalars = {f"{OIDS[name]}.0": value for name, value in given.items()}
        restarted = uptime.update(scalars | {OIDS["snmpEngineBoots"] + ".0": boots}, START + now)
        seen.append((uptime.boot_id, restarted))
    return seen


def test_boot_id_changes_with_the_switch_and_not_with_its_agent():
    polls = [(0, 5000, 5060, 3), (10, 5, 5070, 4), (300, 20, 80, 5)]
    assert boot_ids(*polls) == [("3", False), ("3", True), ("5", True)]


def test_boot_id_is_the_same_for_a_new_poller_or_else_absent():
    assert boot_ids((900_000, 905_000, 905_060, 3)) == [("3", False)]
    assert boot_ids((0, 5, 5070, 4)) == [(None, False)]
    assert boot_ids((0, 5000, None, 3)) == [(None, False)]


def test_boot_id_is_absent_where_engine_boots_does_not_rise():
    assert boot_ids((0, 5000, 5060, 1), (300, 20, 80, 1))[1] == (None, True)


def test_a_restart_during_a_gap_is_seen_though_uptime_rose():
    assert boot_ids((0, 100, None, None), (5000, 400, None, None))[1] == (None, True)
