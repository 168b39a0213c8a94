"""`doctor` on a hub."""

from fabricmon.features.demo.simulator import Visibility
from fabricmon.features.doctor.fleet import FleetSight, fleet_sections
from tests.support.daemon import Rig
from tests.support.oncall import small_fabric
from tests.support.watch import port, reading

PAUSES = {"pfc_rx_seconds": {"3": 0}}


async def examine(rig):
    sight = FleetSight.model_validate(await rig.get("/api/v1/blind-spots"))
    return sight, [note.message for notes in fleet_sections(sight).values() for note in notes]


def spots(sight, rule):
    (fabric,) = sight.fabrics
    return [(s.how, s.hosts, s.why) for s in fabric.blind_spots if s.rule == rule]


async def test_no_rule_is_blind_where_every_source_reports(tmp_path):
    async with Rig(tmp_path) as rig:
        assert (await examine(rig))[1] == ["Every rule is blind: the hub has no readings"]
        await rig.play(small_fabric(view=Visibility()), 20)
        (said,) = (await examine(rig))[1]
    assert said.startswith("These have all that they need")


async def test_it_names_the_hosts_on_which_a_rule_is_blind(tmp_path):
    overrides = [
        {"match": {"device": "h5"}, "rules": {"pause_storm": {"enabled": False}}},
        {"match": {"device": "stor*"}, "rules": {}},
    ]
    async with Rig(tmp_path, overrides=overrides) as rig:
        for time in (0, 200):
            await rig.feed(
                [
                    reading(time, port(link_downs=0, **PAUSES), device="h1"),
                    reading(time, port(link_downs=255, saturated=("link_downs",)), device="h2"),
                    # The switch's end makes up for what this host lacks.
                    reading(time, port(peer=("leaf", "1")), device="h3"),
                    reading(time, port("1", link_downs=0, **PAUSES), device="leaf"),
                    reading(time, port(link_downs=0, **({} if time else PAUSES)), device="h4"),
                    reading(time, port(link_downs=0, peer=("unseen", "1")), device="h5"),
                    reading(0, port(), device="h6"),
                ]
            )
        sight, said = await examine(rig)
    assert spots(sight, "pause_storm") == [
        ("blind", ["h2", "h4"], "no source gives pause or transmit-wait counters"),
        ("off", ["h5"], "the config turns it off"),
    ]
    assert spots(sight, "link_flap") == [("partly blind", ["h2"], "link_downs is saturated")]
    assert (sight.fabrics[0].silent, sight.fabrics[0].unwatched) == (["h6"], ["unseen"])
    assert said[-2:] == ["device=h5 matches 2 ports", "device=stor* matches no port"]
    assert any(each.startswith("pause_storm is blind on 2 of 6 ports, of 2 hosts") for each in said)
