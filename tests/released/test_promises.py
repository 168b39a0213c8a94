"""What a release promised still holds. Add a folder for each release; never change one."""

import gzip
import json
import re
from pathlib import Path

import pytest

from fabricmon.storage.backup import restore
from fabricmon.storage.database import FILE_NAME
from tests.released.breaks import breaks
from tests.released.freeze import CONFIG, SECONDS, answer_to
from tests.released.surfaces import SURFACES, simulation
from tests.support.daemon import START, Rig
from tests.support.postgres import history_config, postgres  # noqa: F401 - fixtures

TESTS = Path(__file__).parents[1]
RELEASES = sorted(file.parent for file in TESTS.glob("released/*/api.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

# The snapshot of 0.1 holds every name that `fabricmon.model` had. These are its plugin interface.
PLUGIN_NAMES_OF_0_1 = {
    *("Collector", "CollectorSettings", "Context", "Collection", "Note", "CollectorError"),
    *("Reading", "PortReading", "Peer", "Subnet", "SubnetManager", "FORMAT_VERSION"),
    *("SavedFormat", "Parsed", "InputError", "Seconds", "Secret"),
}
# Each of these has its upgrade step in the changelog.
INTENDED_BREAKS = {"0.1": ["link_speed gpu_distance: default was 'root'"]}


def content(file):
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()


def only_keys_of(old, new):
    """A later release may add keys to an answer."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: only_keys_of(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(only_keys_of, old, new))
    return new


def test_there_is_a_release():
    assert RELEASES


@pytest.mark.slow
@each_release
@pytest.mark.parametrize("surface", SURFACES)
async def test_nothing_is_broken(release, surface, tmp_path):
    promised = json.loads(content(release / f"{surface}.json"))
    if (release.name, surface) == ("0.1", "python"):
        promised = {k: v for k, v in promised.items() if PLUGIN_NAMES_OF_0_1 & {*k.split()[1:2]}}
    assert promised
    found = breaks(promised, await SURFACES[surface](tmp_path))
    intended = INTENDED_BREAKS.get(release.name, ())
    found = [line for line in found if not any(each in line for each in intended)]
    assert not found, "\n".join(found)


@pytest.mark.slow
@each_release
async def test_its_database_gives_the_same_answers_and_state(release, tmp_path, history_config):  # noqa: F811
    url, folder = history_config.get("url"), tmp_path / "data"
    (tmp_path / FILE_NAME).write_bytes(content(release / f"{FILE_NAME}.gz"))
    if url:
        restore(folder, url, tmp_path / FILE_NAME)
    answers = json.loads(content(release / "answers.json.gz"))
    async with Rig(folder if url else tmp_path, history=history_config, **CONFIG) as rig:
        rig.now = START + SECONDS
        for question, answer in answers.items():
            assert only_keys_of(answer, await answer_to(question, rig)) == answer, question
        stored = {alert["id"] for alert in answers["/api/v1/alerts"]["alerts"]}
        assert {alert.id for alert in rig.core.engine.firing} == stored
        assert len(stored) == 3
        for alert in rig.core.engine.firing:
            assert [m.place for m in alert.with_role("cause")] == [alert.culprit, alert.far_end]
        # With no data they can only go stale. That takes the checkpoint of what they rested on.
        await rig.feed([], now=rig.now + 1200)
        await rig.feed([], now=rig.now + 1200)
        assert {alert.id for alert in rig.core.engine.firing if alert.stale} == stored
        assert len(rig.core.engine.fabrics[0].ports) == simulation().ports


def test_no_kept_file_holds_a_path_of_the_machine_that_made_it():
    files = [file for file in TESTS.glob("**/released/[0-9]*/**/*") if file.is_file()]
    paths = re.compile(rb"/(tmp|home|root|var/tmp)/|" + re.escape(bytes(TESTS.parent)) + b"/")
    assert files
    assert not [file for file in files if paths.search(content(file))]
