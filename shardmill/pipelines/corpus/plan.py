"""Divides the clean documents among shards, in their original order."""

import bisect
import dataclasses
import itertools
from typing import Any

from shardmill.builds.ledger import Receipts
from shardmill.builds.tally import Tally
from shardmill.config.corpus import CorpusConfig
from shardmill.pipelines.build import Build
from shardmill.pipelines.corpus.cleaning import SPLIT, StoredRange
from shardmill.pipelines.plan.checks import require_documents, require_usable
from shardmill.pipelines.read.documents import EXPECTED_DROPS, CorpusTotals, doubtful_warning

_MIN_SHARD_BYTES, _MAX_SHARD_BYTES, _SHARDS_FOR_BALANCE = 16 << 20, 256 << 20, 64


@dataclasses.dataclass(frozen=True)
class CorpusShard:
    name: str
    ranges: list[StoredRange]


@dataclasses.dataclass(frozen=True)
class CorpusPlan:
    """`header` has the manifest's keys that cleaning has settled."""

    tally: Tally
    header: dict[str, Any]
    shards: list[CorpusShard]


def plan_corpus(build: Build[CorpusConfig], receipts: Receipts) -> CorpusPlan:
    config, totals = build.config, CorpusTotals(build.config, [SPLIT])
    counts, lines_before, doubtful = [], [], []
    for result in totals.add_each(receipts):
        counts.append(result["tallies"][SPLIT]["counts"].get("inputs_used", 0))
        lines_before.append({file: totals.lines_before[file] for file in list(result["lines"])[:1]})
        doubtful += result["doubtful"]
    tally = totals.tallies[SPLIT]
    require_documents(tally, EXPECTED_DROPS)
    require_usable(build, totals.tallies, EXPECTED_DROPS)

    bounds = [0, *itertools.accumulate(counts)]
    count = config.num_shards or min(bounds[-1], count_shards(tally.counts["text_bytes"]))
    suffix = config.output_format + ".gz" * (config.compression == "gzip" and config.is_jsonl)
    shards = []
    for number in range(count):
        first, stop = (bounds[-1] * place // count for place in (number, number + 1))
        units = range(bisect.bisect_right(bounds, first) - 1, bisect.bisect_left(bounds, stop))
        wanted = {
            u: range(max(0, first - bounds[u]), min(counts[u], stop - bounds[u])) for u in units
        }
        ranges = [StoredRange(unit, own, lines_before[unit]) for unit, own in wanted.items() if own]
        shards.append(CorpusShard(f"{SPLIT}-{number:05d}-of-{count:05d}.{suffix}", ranges))

    warnings = [*config.warnings(), *totals.warnings()]
    warnings += [doubtful_warning(file) for file in doubtful[:1]]
    if (empty := count - bounds[-1]) > 0:
        warnings.append(f"{empty} of the {count} shards are empty. Lower --num_shards.")
    return CorpusPlan(tally, {**totals.manifest_keys(), "warnings": warnings}, shards)


def count_shards(text_bytes: int) -> int:
    balanced = min(_SHARDS_FOR_BALANCE, text_bytes // _MIN_SHARD_BYTES)
    return max(1, balanced, -(-text_bytes // _MAX_SHARD_BYTES))
