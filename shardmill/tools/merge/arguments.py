"""Classifies the inputs of `merge` as datasets, TFRecord files or legacy meta_data files."""

import collections
import dataclasses
import logging
import os
import re
from collections.abc import Iterator

from shardmill import files
from shardmill.config.reading import NAMED_SOURCE
from shardmill.config.settings import paths_of
from shardmill.config.tools import MergeConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import BUILD, MANIFEST
from shardmill.dataset.reading import Dataset, holds_build
from shardmill.errors import ShardmillError, quoted_list
from shardmill.files import InputFile
from shardmill.readers.legacy_metadata import LegacyMetadata, read_legacy_metadata
from shardmill.tools.record_files import RecordFile, as_records

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "eval", "evaluation", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "predict"), "test"),
}

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class DatasetInput:
    """A dataset to merge. `source` is the NAME, if it was given as NAME=PATH."""

    name: str
    source: str | None
    dataset: Dataset


@dataclasses.dataclass(frozen=True)
class RecordFileInput:
    name: str
    source: str | None
    file: RecordFile
    split: str


@dataclasses.dataclass(frozen=True)
class MergeInputs:
    """The inputs of a merge, in the order given. `files` lists a dataset by its manifest."""

    members: list[DatasetInput | RecordFileInput]
    legacy_metadata: list[LegacyMetadata]
    files: list[InputFile]


@dataclasses.dataclass(frozen=True)
class _PathOptions:
    source: str | None
    split: str | None
    named_explicitly: bool


def classify_inputs(config: MergeConfig) -> MergeInputs:
    members: list[DatasetInput | RecordFileInput] = []
    found, legacy_metadata, used, skipped = _unique_paths(config), [], [], []
    for file, name in zip(files.describe(list(found)), _names(list(found)), strict=True):
        file = dataclasses.replace(file, name=name)
        how, folder = found[file.path], os.path.dirname(file.path)
        if file.path.endswith(f"/{MANIFEST}") and holds_build(folder):
            if how.split:
                raise ShardmillError(
                    f"{folder} is a dataset, which has its own splits. Give it without "
                    f"--{how.split}_file."
                )
            members.append(DatasetInput(name, how.source, open_dataset(folder)))
        elif metadata := read_legacy_metadata(file):
            legacy_metadata.append(metadata)
        elif records := as_records(file):
            split = how.split or _split_in(file.path)
            members.append(RecordFileInput(file.name, how.source, records, split))
        elif how.named_explicitly:
            raise ShardmillError(
                f"{file.path} is no TFRecord file and no meta_data file. Leave it out or, if it "
                "is the vocabulary, pass it as --tokenizer."
            )
        else:
            skipped.append(file.name)
            continue
        used.append(dataclasses.replace(file, split=f"{how.source or ''}={how.split or ''}"))
    if not members:
        raise ShardmillError(
            "There is no dataset or TFRecord file to merge. Name some, as in: "
            "shardmill merge first second --output_dir=both"
        )
    if skipped:
        _log.warning("Left out, as neither records nor meta_data: %s.", quoted_list(skipped, 5))
    return MergeInputs(members, legacy_metadata, used)


def _unique_paths(config: MergeConfig) -> dict[str, _PathOptions]:
    """Returns each input path with how it was given, and raises an error for a repeated one.

    A flag such as --dev_file may repeat a file that a folder or pattern matched, and sets its
    split.
    """
    found: dict[str, tuple[str, _PathOptions]] = {}
    for path, how in _paths(config):
        _, earlier = found.get(real := _real(path), (path, None))
        if earlier and (earlier.split or earlier.named_explicitly or not how.split):
            raise ShardmillError(
                f"{path.removesuffix(f'/{MANIFEST}')} is given twice, so its examples would count "
                "twice. Name it once."
            )
        found[real] = path, how
    return dict(found.values())


def _names(paths: list[str]) -> list[str]:
    """Returns the shortest unique suffix of each path. A dataset is named after its folder."""
    parts = [
        os.fsencode(path).decode(errors="backslashreplace").split("/")[: -1 if is_dataset else None]
        for path in paths
        for is_dataset in [path.endswith(f"/{MANIFEST}") and holds_build(os.path.dirname(path))]
    ]
    depths = range(1, 1 + max(map(len, parts), default=1))
    uses = collections.Counter(tuple(own[-depth:]) for own in parts for depth in depths[: len(own)])
    ends = ([own[-depth:] for depth in depths] for own in parts)
    return ["/".join(next((end for end in own if uses[tuple(end)] == 1), own[-1])) for own in ends]


def _paths(config: MergeConfig) -> Iterator[tuple[str, _PathOptions]]:
    output = _real(files.locate(config.output_dir))
    flags = {"train": config.train_file, "dev": config.dev_file, "test": config.test_file}
    for split, patterns in [(None, config.inputs), *flags.items()]:
        for pattern in paths_of(patterns):
            named = (
                None
                if os.path.exists(pattern.partition("/")[0])
                else NAMED_SOURCE.fullmatch(pattern)
            )
            source, pattern = named.groups() if named else (None, pattern)
            located = files.locate(pattern)
            if f"{_real(located)}/".startswith(f"{output}/"):
                raise ShardmillError(
                    f"{located} is or lies in --output_dir, where it could be replaced. Choose "
                    "another --output_dir."
                )
            if holds_build(located):
                yield _manifest_in(located), _PathOptions(source, split, True)
                continue
            matched = files.match(pattern, lambda path: _real(path).startswith(f"{output}/"))
            for path in _without_contents_of_datasets(list(matched)):
                yield path, _PathOptions(source, split, path == located)


def _real(path: str) -> str:
    return path if files.is_remote(path) else os.path.realpath(path)


def _manifest_in(folder: str) -> str:
    if not files.exists(path := files.join(folder, MANIFEST)):
        open_dataset(folder)  # This raises an error that explains what is wrong.
    return path


def _without_contents_of_datasets(paths: list[str]) -> Iterator[str]:
    described = (os.path.dirname(p) for p in paths if os.path.basename(p) in (MANIFEST, BUILD))
    roots = {folder: False for folder in described if holds_build(folder)}
    for path in paths:
        folder = os.path.dirname(path)
        root = folder if folder in roots else os.path.dirname(folder)
        if root not in roots:
            yield path
        elif not roots[root]:
            roots[root] = True
            yield _manifest_in(root)


def _split_in(path: str) -> str:
    """Infers a file's split from the last split word in its name, or else its folder's name."""
    folder, name = path.lower().split("/")[-2:]
    words = [folder, *re.findall("[a-z]+", name)]
    split = next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), "train")
    variety = next((word for word in words if word in ("matched", "mismatched")), None)
    return f"{split}_{variety}" if variety and split != "train" else split
