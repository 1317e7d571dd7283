"""The docs are current, and their examples run."""

import re
import shlex
import shutil

import pytest

import shardmill
import shardmill.pipelines
import shardmill.tasks
from docs.generate import pages
from shardmill.cli import flags
from shardmill.cli.commands import all_commands
from shardmill.cli.old import parsing
from shardmill.cli.old.scripts import REFUSED, SCRIPTS, WITHOUT_EFFECT
from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md"))]


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def shell_lines(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def commands_in(page):
    split = (shlex.split(line, comments=True) for line in shell_lines(page))
    return [words[1:] for words in split if words[:1] == ["shardmill"]]


def code_spans(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return re.findall(r"`([^`]+)`", prose)


def test_the_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_pages_and_headings(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        text = "" if target.is_dir() else target.read_text(errors="replace")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\(([^)#]*)", PAGES[0].read_text())
    assert [name for name in map(name_of, PAGES[1:]) if name not in linked] == []


def test_the_commands_shown_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(*blocks(DOCS / "how-to" / "raw-dumps.md", "yaml"))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    shown = [words for page in PAGES for words in commands_in(page)]
    for name, *arguments in shown:
        parsing.parse(name, arguments) if name in SCRIPTS else flags.parse(
            all_commands()[name], arguments
        )
    assert {name for name, *_ in shown} >= set(all_commands())


def test_each_recipe_is_linked_and_its_configs_suit_the_commands_that_they_name():
    page = (DOCS / "how-to" / "recipes.md").read_text()
    paths = list((ROOT / "examples" / "recipes").glob("*/*.yaml"))
    for path in paths:
        name = path.read_text().partition("\n")[0].removeprefix("# shardmill ")
        flags.parse(all_commands()[name], [f"--config={path}"])
    assert paths and [path for path in paths if f"/{name_of(path.parent)})" not in page] == []


def test_the_api_page_names_everything_public():
    """A function must appear as a call: `train` is also an extra, and a part of `train_vocab`."""
    code = " ".join(code_spans(DOCS / "reference" / "api.md"))
    names, calls = re.findall(r"\w+", code), re.findall(r"(\w+)\(", code)
    public = (*shardmill.__all__, *shardmill.pipelines.__all__, *shardmill.tasks.__all__)
    assert [name for name in public if name not in (calls if name[0].islower() else names)] == []


def test_the_page_on_the_older_scripts_names_each_and_every_flag_that_differs():
    page = (DOCS / "how-to" / "old-scripts.md").read_text()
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
