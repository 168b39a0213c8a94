"""`fabricmon replay`, and the clock that it keeps."""

import gzip
import json

import msgspec
import pytest

from fabricmon.cli import main
from fabricmon.daemon.replay import play
from fabricmon.detect.engine import Engine
from fabricmon.detect.playback import Player
from tests.support.commands import fabricmon, write_config
from tests.support.watch import START, port, reading


def storm(until=200, clock_of=lambda host, time: time):
    """Three hosts. From 100 s on, the first pauses its peer."""
    for time in range(0, until, 10):
        for host in ("h1", "h2", "h3"):
            paused = {"3": max(0, time - 100) if host == "h1" else 0}
            yield reading(clock_of(host, time), port(pfc_tx_seconds=paused), device=host)


def lines(readings):
    return [msgspec.json.encode(each) for each in readings]


def replayed(readings):
    warnings = []
    steps = play(Engine(), readings, warnings.append)
    return list({u.alert.id: u.alert for updates in steps for u in updates}.values()), warnings


@pytest.mark.slow
def test_it_prints_each_alert_once_in_its_last_state(tmp_path):
    file = tmp_path / "storm.jsonl.gz"
    file.write_bytes(gzip.compress(b"\n".join(lines(storm()))))
    result = fabricmon("replay", file, "--format", "json", env={"XDG_STATE_HOME": str(tmp_path)})
    [alert] = json.loads(result.stdout)["alerts"]
    assert (result.returncode, result.stderr, list(tmp_path.iterdir())) == (0, "", [file])
    assert (alert["kind"], alert["state"], alert["resolved_at"]) == ("pause_storm", "firing", None)
    assert alert["culprit"] == {"device": "h1", "port": "p"}
    assert (alert["began_at"], alert["opened_at"]) == (
        "2026-01-01T00:01:40Z",
        "2026-01-01T00:02:00Z",
    )


@pytest.mark.slow
def test_a_broken_line_is_reported_and_the_rest_runs(tmp_path):
    file, sound = tmp_path / "storm.jsonl", lines(storm())
    file.write_bytes(b"\r\n".join([*sound[:4], sound[4][:30], *sound[5:]]))
    result = fabricmon("replay", file)
    assert (result.returncode, "line 5" in result.stderr) == (0, True)
    assert "h1 p has stopped receiving" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("text", ["", "hello\n", '{"v": 9}\n'])
def test_a_file_that_is_no_recording_is_unusable(tmp_path, text):
    (tmp_path / "file").write_text(text)
    result = fabricmon("replay", tmp_path / "file")
    assert (result.returncode, result.stdout, "Traceback" in result.stderr) == (2, "", False)


@pytest.mark.slow
def test_a_misspelt_key_names_the_file_and_the_right_key(tmp_path):
    config = write_config(tmp_path, rules={"link_flap": {"warning_drop": 1}})
    result = fabricmon("replay", "-", "--config", config, input="")
    assert result.returncode == 2
    assert all(text in result.stderr for text in (str(config), "warning_drop:", "warning_drops"))


@pytest.mark.slow
def test_with_a_data_folder_a_second_recording_goes_on_from_the_first(tmp_path):
    sound, ids = lines(storm(400)), []
    for part in (sound[:60], sound[60:], sound[:60]):
        (tmp_path / "part").write_bytes(b"\n".join(part))
        result = fabricmon(
            "replay", tmp_path / "part", "--format=json", "--data-dir", tmp_path / "d"
        )
        ids += [alert["id"] for alert in json.loads(result.stdout)["alerts"]]
    assert ids == ids[:1] * 3
    assert "already holds history" in result.stderr


@pytest.mark.parametrize("offset", [3600, -3600, 86400 * 365, -86400 * 365])
@pytest.mark.parametrize("wrong", ["h1", "h2"])
def test_one_wrong_clock_is_reported_and_moves_nothing(offset, wrong):
    readings = storm(clock_of=lambda host, time: time + offset * (host == wrong))
    [alert], [warning] = replayed(readings)
    assert (alert.kind, round(alert.opened_at - START)) == ("pause_storm", 120)
    assert f"the clock of {wrong}" in warning


def test_one_reading_from_the_future_resolves_nothing():
    readings = storm(400, lambda host, time: time + 10**6 * (host == "h3" and time == 150))
    [alert], _ = replayed(readings)
    assert (alert.state, alert.stale) == ("firing", False)


def test_a_gap_in_every_source_is_real_time():
    steps = Player(pytest.fail).play(storm(clock_of=lambda _, time: time + 7200 * (time >= 150)))
    assert max(step.now for step in steps if step.now) == START + 7390


@pytest.mark.slow
def test_recordings_joined_end_to_end_are_reported(tmp_path):
    second = [msgspec.structs.replace(each, fabric="other") for each in storm()]
    (tmp_path / "both").write_bytes(b"\n".join(lines([*storm(), *second])))
    result = fabricmon("replay", tmp_path / "both")
    assert (result.returncode, result.stderr.count("goes back in time")) == (0, 1)


@pytest.mark.slow
def test_a_full_standard_output_is_one_clear_line(tmp_path):
    (tmp_path / "file").write_bytes(b"\n".join(lines(storm())))
    result = fabricmon("replay", tmp_path / "file", prefix=("sh", "-c", '"$0" "$@" > /dev/full'))
    assert (result.returncode, result.stderr) == (
        1,
        "fabricmon: [Errno 28] No space left on device\n",
    )


@pytest.mark.slow
def test_a_name_outside_the_terminal_s_alphabet_is_printed_escaped(tmp_path):
    recording = tmp_path / "storm.jsonl"
    recording.write_bytes(b"\n".join(lines(storm())).replace(b'"h1"', '"hôte"'.encode()))
    done = fabricmon("replay", recording, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "h\\xf4te" in done.stdout) == (0, True), done.stderr


@pytest.mark.parametrize(
    ("rules", "changes"),
    [
        ({"pause_storm": {"enabled": False}}, ["removed"]),
        ({"pause_storm": {"readings": 3}}, ["changed"]),
        ({"link_flap": {"enabled": False}}, []),
    ],
)
def test_it_shows_what_a_changed_config_would_have_done(tmp_path, capsys, rules, changes):
    def run(*flags):
        with pytest.raises(SystemExit, match="0"):
            main(["replay", str(file), *map(str, flags)])
        return capsys.readouterr()

    (file := tmp_path / "storm.jsonl").write_bytes(b"\n".join(lines(storm())))
    overrides = [{"match": {"device": name}, "rules": rules} for name in ("h1", "h9")]
    new = write_config(tmp_path, overrides=overrides)
    said = run("--config", new, "--compare", "/dev/null", "--format", "json")
    assert [each["change"] for each in json.loads(said.out)["changes"]] == changes
    assert said.err == f"{file}: the override for device=h9 matches no port\n"
    back = run("--compare", new).out
    assert f"Pages: {int(changes != ['removed'])} before, 1 now" in back
    assert ("added" in back) == (changes == ["removed"])
    earlier = "opened_at: was 2026-01-01T00:02:10Z, now 2026-01-01T00:02:00Z"
    assert (earlier in back) == (changes == ["changed"])
