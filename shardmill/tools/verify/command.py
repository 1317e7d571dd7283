"""`verify`: checks that every file of a dataset matches its manifest."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill import files
from shardmill.config.settings import paths_of
from shardmill.config.tools import ScanConfig, VerifyConfig
from shardmill.dataset.corpus import Corpus, read_corpus
from shardmill.dataset.folder import (
    DROPPED,
    MANIFEST,
    SHARDED_FOLDERS,
    TOKENIZER,
    checksum_of,
    listed_sizes,
)
from shardmill.dataset.manifest import Manifest, split_sizes
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.tokenization.locating import locate_vocabulary
from shardmill.tools import record_files
from shardmill.tools.verify.corpus import check_corpus
from shardmill.tools.verify.invariants import Invariants
from shardmill.tools.verify.record_counts import disagreements
from shardmill.tools.verify.shard import (
    BatchCallback,
    Problem,
    ShardReport,
    check_file,
    check_shard,
)
from shardmill.tools.verify.threads import map_files

_TITLE = "Verifying"


@dataclasses.dataclass(frozen=True)
class VerifyResult:
    """A report for each shard, and the problems found in `other` files."""

    reports: list[ShardReport]
    other: list[Problem]

    def problems(self, limit: int) -> list[Problem]:
        return [*(problem for one in self.reports for problem in one.listed(limit)), *self.other]


@explaining_os_errors()
def verify(config: VerifyConfig) -> dict[str, Any]:
    """Returns the `shards`, `records` and `bytes` that were read, and the `problems` found."""
    first, *others = paths_of(config.data_dir)
    if not others and (corpus := read_corpus(first)):
        return _verify_corpus(corpus, config)
    found = record_files.dataset_or_files(config.data_dir, config.split)
    if isinstance(found, Dataset):
        splits = found.listed_splits(config.split)
        findings = check_dataset(found, splits, config, parse=not config.checksums_only)
        findings.other.extend([*_unlisted_files(found), *_damaged_drops(found)])
    else:
        sizes = [file.size for file in found]
        findings = VerifyResult(list(map_files(_TITLE, check_file, found, sizes, config)), [])
    return {
        "shards": len(findings.reports),
        "records": sum(report.records for report in findings.reports),
        "faulty_records": sum(report.faulty for report in findings.reports),
        "bytes": sum(report.size for report in findings.reports),
        "problems": list(map(dataclasses.asdict, findings.problems(config.limit))),
    }


def _verify_corpus(corpus: Corpus, config: VerifyConfig) -> dict[str, Any]:
    records, problems = check_corpus(corpus, config, _TITLE)
    problems += [Problem(MANIFEST, text) for text in _wrong_sums(corpus.manifest)]
    return {
        "shards": len(corpus.shards),
        "records": records,
        "faulty_records": 0,
        "bytes": sum(shard["bytes"] for shard in corpus.shards),
        "problems": list(map(dataclasses.asdict, [*problems, *_damaged_drops(corpus)])),
    }


def check_dataset(
    dataset: Dataset,
    splits: Sequence[Split],
    config: ScanConfig,
    title: str = _TITLE,
    on_batch: BatchCallback = lambda file, block: None,
    parse: bool = True,
) -> VerifyResult:
    manifest = dataset.manifest
    problems = [Problem(MANIFEST, text) for text in _wrong_sums(manifest)]
    try:
        template = dataset.tokenizer.template
    except ShardmillError:
        template = None
        problems.append(_tokenizer_problem(dataset))
    invariants = Invariants(manifest, template) if parse else None
    shards = [(split, shard) for split in splits for shard in split.shards]
    sizes = [shard["bytes"] for _, shard in shards]

    def check(pair: tuple[Split, Mapping[str, Any]]) -> ShardReport:
        return check_shard(*pair, manifest, invariants, on_batch)

    reports = list(map_files(title, check, shards, sizes, config))
    for split in splits:
        own = [one for one, (of, _) in zip(reports, shards, strict=True) if of is split]
        if parse and all(report.ok for report in own):
            problems += _wrong_statistics(manifest, split, own)
        problems += _damaged_side_files(split)
    return VerifyResult(reports, problems)


def _wrong_sums(manifest: Manifest) -> Iterator[str]:
    for name, split in manifest["splits"].items():
        if (total := sum(shard["examples"] for shard in split["shards"])) != split["examples"]:
            yield f"{name} has {split['examples']:,} examples, but its shards add up to {total:,}"
        used, dropped = split["inputs_used"], sum(split["dropped"].values())
        if split["inputs_read"] != used + dropped:
            yield (
                f"{name} has {split['inputs_read']:,} inputs read, but {used:,} used and "
                f"{dropped:,} dropped"
            )
    rows, read = (
        manifest.get("funnel", ()),
        sum(s["inputs_read"] for s in manifest["splits"].values()),
    )
    if rows and (total := sum(row["kept"] + sum(row["dropped"].values()) for row in rows)) != read:
        yield f"its funnel accounts for {total:,} documents, but {read:,} were read"
    for key, size in split_sizes(manifest["splits"]).items():
        if manifest.get(key) != size:
            yield f"{key} is {manifest.get(key)}, but its split has {size:,} examples"


def _wrong_statistics(
    manifest: Manifest, split: Split, reports: Sequence[ShardReport]
) -> Iterator[Problem]:
    counts = sum((report.counts for report in reports), collections.Counter[str]())
    for text in disagreements(manifest["splits"][split.name]["stats"], counts):
        yield Problem(MANIFEST, f"it gives {split.name} {text}")


def _tokenizer_problem(dataset: Dataset) -> Problem:
    try:
        path = locate_vocabulary(files.join(dataset.root, TOKENIZER))
    except ShardmillError:
        return Problem(TOKENIZER, "its vocabulary is missing")
    name = path.removeprefix(f"{dataset.root}/")
    return Problem(name, f"it, or the settings beside it, differ from the tokenizer in {MANIFEST}")


def _damaged_side_files(split: Split) -> Iterator[Problem]:
    """Checks the sidecars and the seek tables."""

    def check(entry: Mapping[str, Any]) -> Problem | None:
        name, size = entry["file"], files.size(path := files.join(split.root, entry["file"]))
        if size is None:
            return Problem(name, "it is missing")
        if checksum_of(path) != entry["crc32c"]:
            return Problem(name, f"its checksum is not the one in {MANIFEST}")
        if size != entry["bytes"]:
            return Problem(MANIFEST, f"it gives {name} {entry['bytes']:,} bytes, not {size:,}")
        return None

    return filter(None, files.in_parallel(split.root, check, [*split.sidecars, *split.seek_tables]))


def _unlisted_files(dataset: Dataset) -> Iterator[Problem]:
    """Reports files that the manifest does not list, but a glob such as `train-*` would match."""
    listed = {
        name
        for split in dataset.listed_splits()
        for name, _ in listed_sizes(split.shards, split.sidecars)
    }
    present = [
        name for name in files.list_folder(dataset.root) if record_files.has_tfrecord_name(name)
    ]
    for folder in SHARDED_FOLDERS:
        present += (f"{folder}/{n}" for n in files.list_folder(files.join(dataset.root, folder)))
    for name in present:
        if name not in listed and not name.rpartition("/")[2].startswith("."):
            yield Problem(name, f"it is a stray: {MANIFEST} does not list it")


def _damaged_drops(dataset: Dataset | Corpus) -> Iterator[Problem]:
    """Checks `dropped.jsonl`. It may be missing if empty, since copying often loses empty files."""
    try:
        dataset.dropped()
    except ShardmillError:
        yield Problem(DROPPED, "one of its lines is damaged")
    has_drops = any(split["dropped"] for split in dataset.manifest["splits"].values())
    if has_drops and files.size(files.join(dataset.root, DROPPED)) is None:
        yield Problem(DROPPED, "it is missing")
