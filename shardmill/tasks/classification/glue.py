"""The GLUE tasks and XNLI: their names, files, columns and labels."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence

from shardmill import files
from shardmill.errors import ShardmillError, quoted_list
from shardmill.features.labels import LabelRules
from shardmill.readers.tabular.columns import INDEX, LABEL, LANGUAGE, A, B, ColumnRequest

Columns = Mapping[str, tuple[str, int]]
"""Each role's name in the official header, and its index in case the header differs."""

XNLI_LANGUAGES = tuple("ar bg de el en es fr hi ru sw th tr ur vi zh".split())  # noqa: SIM905


def _columns(*given: tuple[str, int]) -> Columns:
    """Returns `Columns`, given the (name, index) of the label and then of each text."""
    return dict(zip((LABEL, A, B), given, strict=False))


@dataclasses.dataclass(frozen=True)
class GlueTask:
    """One task. `name` is its usual folder; `test_places` are its text columns in a test file."""

    name: str
    processor_type: str
    labels: tuple[str, ...]
    columns: Columns
    test_places: tuple[int, ...]
    splits: tuple[str, ...] = ("train", "dev", "test")
    aliases: tuple[str, ...] = ()

    @property
    def rules(self) -> LabelRules:
        aliases = {"contradictory": "contradiction"} if self is XNLI else {}
        return LabelRules(not self.labels, self.labels, aliases)

    def wanted(self, split: str) -> ColumnRequest:
        columns = _XNLI_TRAIN if self is XNLI and split == "train" else self.columns
        names = {role: name for role, (name, _) in columns.items()}
        places = {role: place for role, (_, place) in columns.items()}
        optional = {LANGUAGE}
        if split.startswith("test") and self.test_places:
            names[INDEX], optional = "id" if self.name == "QQP" else "index", {INDEX, LABEL}
            places = dict(zip((INDEX, A, B), (0, *self.test_places), strict=False))
        return ColumnRequest(
            names, places, frozenset(optional), self.labels, not self.labels, quoted_tsv=False
        )


_BINARY, _ENTAILED = ("0", "1"), ("entailment", "not_entailment")
_NLI = ("contradiction", "entailment", "neutral")
_MNLI_SPLITS = ("train", "dev_matched", "dev_mismatched", "test_matched", "test_mismatched")
_SENTENCES = _columns(("label", -1), ("sentence1", 1), ("sentence2", 2))
_XNLI_TRAIN = _columns(("label", 2), ("premise", 0), ("hypo", 1))
_XNLI = {
    **_columns(("gold_label", 1), ("sentence1", 6), ("sentence2", 7)),
    LANGUAGE: ("language", 0),
}

XNLI = GlueTask("XNLI", "XNLI", _NLI, _XNLI, ())
# fmt: off
TASKS = (
    GlueTask("CoLA", "COLA", _BINARY, _columns(("label", 1), ("sentence", 3)), (1,)),
    GlueTask("SST-2", "SST2", _BINARY, _columns(("label", 1), ("sentence", 0)), (1,),
             aliases=("sst",)),
    GlueTask("MRPC", "MRPC", _BINARY,
             _columns(("Quality", 0), ("#1 String", 3), ("#2 String", 4)), (3, 4)),
    GlueTask("STS-B", "STSB", (),
             _columns(("score", -1), ("sentence1", 7), ("sentence2", 8)), (7, 8), aliases=("sts",)),
    GlueTask("QQP", "QQP", _BINARY,
             _columns(("is_duplicate", 5), ("question1", 3), ("question2", 4)), (1, 2)),
    GlueTask("MNLI", "MNLI", _NLI,
             _columns(("gold_label", -1), ("sentence1", 8), ("sentence2", 9)), (8, 9),
             _MNLI_SPLITS, aliases=("mnlim", "mnlimm", "mismnli")),
    GlueTask("QNLI", "QNLI", _ENTAILED,
             _columns(("label", -1), ("question", 1), ("sentence", 2)), (1, 2)),
    GlueTask("RTE", "RTE", _ENTAILED, _SENTENCES, (1, 2)),
    GlueTask("WNLI", "WNLI", _BINARY, _SENTENCES, (1, 2)),
    GlueTask("diagnostic", "AX", _NLI, _SENTENCES, (1, 2), ("test",), aliases=("ax",)),
    XNLI,
)
# fmt: on


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


_BY_KEY = {key: task for task in TASKS for key in (_key(task.name), *task.aliases)}


def find_task(name: str) -> GlueTask | None:
    return _BY_KEY.get(_key(name))


def task_named(name: str) -> GlueTask:
    if not (task := find_task(name)):
        raise ShardmillError(
            f"There is no task {name!r}. --task_name takes all, or any of "
            f"{', '.join(task.name for task in TASKS)}. Other data goes to prepare_classification."
        )
    return task


def languages_named(names: Sequence[str]) -> tuple[str, ...]:
    chosen = {name.lower() for name in names}
    if unknown := chosen - {"all", *XNLI_LANGUAGES}:
        raise ShardmillError(
            f"XNLI has no language {quoted_list(sorted(unknown))}. --xnli_languages takes all, or "
            f"any of {', '.join(XNLI_LANGUAGES)}."
        )
    return tuple(code for code in XNLI_LANGUAGES if chosen & {code, "all"})


def own_folder(task: GlueTask, data_dir: str) -> str | None:
    """Returns the task's folder, if `data_dir` holds one of that name or is named so itself."""
    for folder in (*(files.join(data_dir, n) for n in files.list_folder(data_dir)), data_dir):
        if task_of_folder(folder) is task and files.is_folder(folder):
            return folder
    return None


def task_of_folder(folder: str) -> GlueTask | None:
    return _BY_KEY.get(_key(os.path.basename(folder)).removesuffix("1.0"))


def find_files(task: GlueTask, folder: str, languages: Sequence[str]) -> dict[str, list[str]]:
    """Returns the files of each split that is present.

    With several languages, XNLI has a dev and a test split for each, since each is scored apart.
    """
    names = {split: [f"{split}.tsv"] for split in task.splits}
    if task.name == "diagnostic":
        names = {"test": ["diagnostic.tsv"]}
    elif task is XNLI:
        names = {"train": [f"multinli/multinli.train.{code}.tsv" for code in languages]}
        for split in ("dev", "test"):
            suffixes = [f"_{code}" for code in languages] if len(languages) > 1 else [""]
            names |= {split + suffix: [f"xnli.{split}.tsv"] for suffix in suffixes}
    found = {}
    for split, wanted in names.items():
        paths = {name: _find(folder, name) for name in wanted}
        missing = [name for name, path in paths.items() if not path]
        if not missing:
            found[split] = list(paths.values())
        elif len(missing) < len(paths):
            raise ShardmillError(f"{folder} lacks {missing[0]}. Add it, or leave out its language.")
    if not found:
        raise ShardmillError(
            f"{folder} has none of {task.name}'s files, such as {next(iter(names.values()))[0]}, "
            f"and no folder {task.name}. Pass the task's folder, or its parent, as --data_dir."
        )
    return found


def _find(folder: str, name: str) -> str:
    """Returns the path of a file, in any letter case and perhaps gzipped, or ""."""
    folder, name = os.path.split(files.join(folder, name))
    present = {entry.lower(): entry for entry in files.list_folder(folder)}
    entry = present.get(name) or present.get(f"{name}.gz")
    return files.join(folder, entry) if entry else ""
