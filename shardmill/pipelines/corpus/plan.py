"""Divides the clean documents among shards, in their original order."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.builds.ledger import Receipts
from shardmill.builds.tally import Tally
from shardmill.config.corpus import CorpusConfig
from shardmill.errors import ShardmillError, counted
from shardmill.pipelines.build import Build
from shardmill.pipelines.corpus.cleaning import StoredRange
from shardmill.pipelines.plan.checks import require_documents, require_usable
from shardmill.pipelines.read.documents import EXPECTED_DROPS, CorpusTotals, doubtful_warning

_MIN_SHARD_BYTES, _MAX_SHARD_BYTES, _SHARDS_FOR_BALANCE = 16 << 20, 256 << 20, 64


@dataclasses.dataclass(frozen=True)
class CorpusShard:
    split: str
    name: str
    ranges: list[StoredRange]


@dataclasses.dataclass(frozen=True)
class CorpusPlan:
    """`header` has the manifest's keys that cleaning has settled."""

    tallies: dict[str, Tally]
    header: dict[str, Any]
    shards: list[CorpusShard]


def plan_corpus(build: Build[CorpusConfig], receipts: Receipts) -> CorpusPlan:
    config, totals = build.config, CorpusTotals(build.config, build.config.splits)
    counts, lines_before, doubtful = {split: list[int]() for split in config.splits}, [], []
    seams = []
    for result in totals.add_each(receipts):
        for split, own in counts.items():
            own.append(result["tallies"][split]["counts"].get("inputs_used", 0))
        lines_before.append({file: totals.lines_before[file] for file in list(result["lines"])[:1]})
        doubtful += result["doubtful"]
        seams.append(result["seams"])
    _require_every_split({split: sum(own) for split, own in counts.items()})
    require_documents(totals.tallies["train"], EXPECTED_DROPS)
    require_usable(build, totals.tallies, EXPECTED_DROPS)

    shards = []
    for split, own in counts.items():
        usual = min(sum(own), count_shards(totals.tallies[split].counts["text_bytes"]))
        count = config.num_shards if config.num_shards and split == "train" else usual
        suffix = config.output_format + ".gz" * (config.compression == "gzip" and config.is_jsonl)
        for number, wanted in enumerate(_even_ranges(own, count)):
            ranges = [
                _from_last_seam(StoredRange(split, u, rows, lines_before[u]), seams[u])
                for u, rows in wanted.items()
                if rows
            ]
            shards.append(
                CorpusShard(split, f"{split}-{number:05d}-of-{count:05d}.{suffix}", ranges)
            )
    warnings = [*config.warnings(), *totals.warnings()]
    warnings += [doubtful_warning(file) for file in doubtful[:1]]
    if (empty := (config.num_shards or 0) - sum(counts["train"])) > 0:
        warnings.append(f"{empty} of the {config.num_shards} shards are empty. Lower --num_shards.")
    return CorpusPlan(totals.tallies, {**totals.manifest_keys(), "warnings": warnings}, shards)


def _from_last_seam(
    wanted: StoredRange, seams: Sequence[tuple[int, Mapping[str, int]]]
) -> StoredRange:
    """Spares a shard the reading of all that a large unit has before it."""
    first, stop = wanted.documents.start, wanted.documents.stop
    earlier = [
        (offset, used[wanted.split]) for offset, used in seams if used[wanted.split] <= first
    ]
    offset, passed = max(earlier, default=(0, 0))
    return dataclasses.replace(
        wanted, documents=range(first - passed, stop - passed), offset=offset
    )


def _require_every_split(documents: Mapping[str, int]) -> None:
    for split in (name for name, count in documents.items() if not count):
        if total := sum(documents.values()):
            way = "Lower the fractions" if split == "train" else f"Raise --{split}_fraction"
            raise ShardmillError(
                f"None of the {counted(total, 'document')} fell to the {split} split. {way}, or "
                "pass --input_format=lines if each line is a document."
            )


def _even_ranges(counts: Sequence[int], shards: int) -> Iterator[dict[int, range]]:
    """Yields the documents that each shard takes from each unit."""
    bounds = [0, *itertools.accumulate(counts)]
    for number in range(shards):
        first, stop = (bounds[-1] * place // shards for place in (number, number + 1))
        units = range(bisect.bisect_right(bounds, first) - 1, bisect.bisect_left(bounds, stop))
        yield {u: range(max(0, first - bounds[u]), min(counts[u], stop - bounds[u])) for u in units}


def count_shards(text_bytes: int) -> int:
    balanced = min(_SHARDS_FOR_BALANCE, text_bytes // _MIN_SHARD_BYTES)
    return max(1, balanced, -(-text_bytes // _MAX_SHARD_BYTES))
