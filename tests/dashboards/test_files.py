"""What can be checked in the dashboards with no data."""

import itertools
import json
import re
import subprocess
from importlib.resources import files
from urllib.parse import parse_qsl, urlsplit

import pytest

from dashboard_source.output import generated
from fabricmon.cli import main
from tests.dashboards.shipped import (
    DASHBOARDS,
    GRAFANA,
    PACKAGE,
    RULE_FILES,
    VARIABLE,
    expressions,
    need_grafana_packages,
    panels,
    variables,
)

SCREENS = (files("fabricmon.features.console") / "page/app.js").read_text()

each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def test_the_files_are_what_the_code_builds():
    built = generated()
    for path, text in built.items():
        assert path.read_text() == text, "run `python -m dashboard_source`"
    assert set((PACKAGE / "dashboards").iterdir()) <= set(built)


def test_uids_never_change():
    names = ("overview", "rails", "congestion", "links", "optics", "link", "health")
    names += ("switches", "jobs")
    assert {each["uid"] for each in DASHBOARDS.values()} == {f"fabricmon-{name}" for name in names}


@each_dashboard
def test_panels_fill_the_grid_and_none_overlap(dashboard):
    cells = [
        cell
        for at in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(at["x"], at["x"] + at["w"]), range(at["y"], at["y"] + at["h"])
        )
    ]
    height = 1 + max(y for _, y in cells)
    assert sorted(cells) == list(itertools.product(range(24), range(height)))
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])


@each_dashboard
def test_conventions(dashboard):
    assert not dashboard["editable"]
    assert dashboard["annotations"]["list"]
    assert "inControlsMenu" not in json.dumps(dashboard)  # it would hide a link or an annotation
    assert set(re.findall(r'"uid": "(.*?)"', json.dumps(dashboard))) == {
        dashboard["uid"],
        "${datasource}",
    }
    for panel in panels(dashboard):
        defaults = panel["fieldConfig"]["defaults"]
        assert panel["title"] and panel["description"] and defaults["unit"] and defaults["noValue"]
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"]) > 0
        if panel["type"] == "stat":
            assert defaults["mappings"][-1]["options"]["result"]["color"] == "purple"
            assert panel["targets"][0]["instant"]
    for expression in expressions(dashboard):
        assert all(
            'job=~"$job",instance=~"$instance"' in s for s in re.findall("{.*?}", expression)
        )
        assert not re.search(r"fabricmon_\w+\b(?!\{)", expression)
        counters = re.findall(r"(rate\()?\w+_total\{.*?\}(\[\$__rate_interval\])?", expression)
        assert all(function and window for function, window in counters)


@each_dashboard
def test_variables_are_defined_before_use_and_matched_as_grafana_escapes_them(dashboard):
    defined = set()
    for name, variable in variables(dashboard).items():
        assert set(VARIABLE.findall(variable["query"])) <= defined
        defined.add(name)
    used = set(VARIABLE.findall(json.dumps(dashboard)))
    assert {name for name in used if not name.startswith("__")} <= defined
    for operator, name in re.findall(r'(=~?)"\$(\w+)"', " ".join(expressions(dashboard))):
        assert (operator == "=~") == bool(variables(dashboard)[name].get("multi"))


@each_dashboard
def test_links_lead_to_dashboards_and_variables_that_exist(dashboard):
    urls = re.findall(r'"url": "(.+?)"', json.dumps(dashboard))
    assert any(link["url"].startswith("${daemon:raw}/#/") for link in dashboard["links"])
    for url in urls:
        if url.startswith("${daemon:raw}"):
            first, *steps = url.removeprefix("${daemon:raw}/").partition("?")[0].split("/")
            assert first == "runbooks" or f'["{steps[0]} {len(steps) - 1}", ' in SCREENS, url
            continue
        target = DASHBOARDS[urlsplit(url).path.removeprefix("/d/")]
        given = {key.removeprefix("var-") for key, _ in parse_qsl(urlsplit(url).query)}
        assert given <= set(variables(target))


@each_dashboard
def test_no_panel_reads_the_series_of_every_port(dashboard):
    for expression in expressions(dashboard):
        for selector in re.findall(r"fabricmon_port_\w+{.*?}", expression):
            assert re.search(r'device="\$(peer_)?device"', selector), expression


def schema_errors(folder, dashboards):
    source = [f"import type {{ Dashboard }} from '{GRAFANA}/strict';"]
    source += [
        f"export const d{n}: Dashboard = {json.dumps(each, indent=1)};"
        for n, each in enumerate(dashboards)
    ]
    (folder / "dashboards.ts").write_text("\n".join(source))
    command = [need_grafana_packages(), GRAFANA / "node_modules/typescript/bin/tsc", "--noEmit"]
    command += ["--strict", "--skipLibCheck", "--module", "esnext", "--moduleResolution", "bundler"]
    done = subprocess.run([*command, "dashboards.ts"], cwd=folder, capture_output=True, text=True)
    return re.findall(r"error TS.*(?:\n +.*)*", done.stdout + done.stderr)


@pytest.mark.slow
def test_the_json_fits_grafanas_schema_and_a_misspelt_option_does_not(tmp_path):
    text = json.dumps(DASHBOARDS["fabricmon-health"])
    misspelt = json.loads(text.replace('"graphMode"', '"graphMood"', 1))
    errors = schema_errors(tmp_path, [*DASHBOARDS.values(), misspelt])
    assert ["graphMood" in error for error in errors] == [True], "\n".join(errors)


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


def test_export_writes_every_file_and_leaves_others_alone(tmp_path):
    assert run("export", tmp_path / "new") == 0
    (tmp_path / "new/rules/mine.yaml").write_text("mine")
    (tmp_path / "new/rules" / RULE_FILES[0].name).write_text("old")
    assert run("export", tmp_path / "new") == 0
    assert (tmp_path / "new/rules/mine.yaml").read_text() == "mine"
    for source in (*RULE_FILES, *(PACKAGE / "dashboards").iterdir()):
        assert (tmp_path / "new" / source.relative_to(PACKAGE)).read_text() == source.read_text()


def test_export_says_why_it_cannot_write(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert run("export", tmp_path / "file") == 2
    assert "Not a directory" in capsys.readouterr().err
