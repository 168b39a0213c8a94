"""The manual matches the code."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from fabricmon.cli import make_app
from fabricmon.daemon import config_reference as reference
from fabricmon.detect.registry import KINDS

ROOT = Path(__file__).parents[1]
RUNBOOKS = ROOT / "fabricmon/detect/runbooks"
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").rglob("*.md")), *sorted(RUNBOOKS.iterdir())]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_the_config_reference_is_current():
    assert (ROOT / "docs/configuration.md").read_text() == reference.page(), "run `make generate`"


def test_every_config_key_is_explained():
    keys = reference.config_keys()
    assert not [path for path, key, _ in keys if not (key.get("description") or key["section"])]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_its_runbook(kind):
    headings = re.findall(r"^## (.+)", (RUNBOOKS / f"{kind}.md").read_text(), re.MULTILINE)
    assert headings == ["Meaning", "Impact", "Diagnosis", "Mitigation"]
    assert f"runbooks/{kind}.md" in (ROOT / "docs/reference/alerts.md").read_text()


@pytest.mark.parametrize("name", ["architecture", "contributing"])
def test_the_pages_for_developers_name_real_paths(name):
    paths = re.findall(r"`([\w.-]+/[\w./-]*)`", (ROOT / f"docs/{name}.md").read_text())
    bases = (ROOT, ROOT / "fabricmon")
    assert paths
    assert not [path for path in paths if not any((base / path).exists() for base in bases)]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = (str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md"))
    assert not [page for page in pages if f"({page})" not in readme]


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


@each_page
def test_commands_and_their_flags_exist(page):
    root = typer.main.get_command(make_app())
    text = page.read_text().replace("\\\n", " ")
    in_blocks = "\n".join(re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    lines = re.findall(r"^fabricmon (.+)", in_blocks, re.MULTILINE)
    for line in lines + re.findall(r"`fabricmon ([^`]+)`", text):
        command, words = root, shlex.split(re.split(r" -- | \| ", line)[0], comments=True)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        flags = {"--help", *(flag for each in command.params for flag in each.opts)}
        flags.update(flag for each in command.params for flag in each.secondary_opts)
        assert command is not root or words[0] in flags, line
        assert not {word.split("=")[0] for word in words if word.startswith("--")} - flags, line
