"""The docs are current, and their examples run."""

import re
import shlex
import shutil

import pytest

import shardmill
import shardmill.pipelines
from docs.generate import pages
from shardmill.cli import flags
from shardmill.cli.commands import all_commands
from shardmill.cli.old import parsing
from shardmill.cli.old.scripts import REFUSED, SCRIPTS, WITHOUT_EFFECT
from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands_in(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    split = (shlex.split(line, comments=True) for line in lines)
    return [words[1:] for words in split if words[:1] == ["shardmill"]]


def test_the_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_pages_and_headings(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", target.read_text(errors="replace"), re.M)
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        assert not anchor or anchor in anchors


def test_the_commands_shown_parse():
    shown = [words for page in PAGES for words in commands_in(page)]
    for name, *arguments in shown:
        parsing.parse(name, arguments) if name in SCRIPTS else flags.parse(
            all_commands()[name], arguments
        )
    assert {name for name, *_ in shown} >= set(all_commands())


def test_the_api_page_names_everything_public():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [n for n in (*shardmill.__all__, *shardmill.pipelines.__all__) if n not in page] == []


def test_the_page_on_the_older_scripts_names_each_and_every_flag_that_differs():
    page = (ROOT / "docs" / "old_scripts.md").read_text().replace("`_v2`", "`run_squad_v2`")
    assert [name for name in (*SCRIPTS, *REFUSED, *WITHOUT_EFFECT) if f"`{name}`" not in page] == []


def test_the_python_examples_run(manual, trained, pretrain, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(manual.parent, "corpus")
    shutil.copytree(trained, "vocab")
    pretrain(manual, output_dir="out", compression="gzip")
    examples = [block for page in PAGES for block in blocks(page, "python")]
    for example in examples:
        exec(example, {})
    assert examples and (tmp_path / "own" / "meta_data.json").exists()
