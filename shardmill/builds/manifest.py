"""Builds `meta_data.json` from a job's counts."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from shardmill.builds.tally import Tally
from shardmill.dataset.manifest import (
    PADDED,
    Manifest,
    feature_entries,
    format_version_of,
    split_sizes,
)
from shardmill.errors import conjugate
from shardmill.features.layout import token_slots
from shardmill.features.schema import Schema

UNKNOWN_RATE_LIMIT = 0.02
OVERLAP_PHRASE = "rows also occur in train"
_STRIPPED_RATE_LIMIT = 0.05
_REPAIRS = {
    "invalid_utf8": "lines held bytes that are not text, which were removed (try --encoding)",
    "windows_1252": (
        "lines {were} not UTF-8, and {were} read as Windows-1252 (name any other as --encoding)"
    ),
    "doubtful_quote": (
        "lines {open} a quoted field whose lines look like rows; if they are, mend the quote"
    ),
    "stray_quote": "lines {open} a quote that is not closed, which was kept as text",
}


@dataclasses.dataclass(frozen=True)
class TaskMetadata:
    """A task's additions to the manifest: top-level keys, statistics, warnings, per-split keys."""

    header: dict[str, Any]
    stats: dict[str, dict[str, Any]]
    warnings: list[str]
    facts: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)


def make_manifest(
    description: TaskMetadata,
    config: Mapping[str, Any],
    tokenizer: Mapping[str, Any],
    tokenizer_source: Mapping[str, str] | None,
    schemas: Mapping[str, Schema],
    tallies: Mapping[str, Tally],
    shards: Mapping[str, Sequence[dict[str, Any]]],
    sidecars: Mapping[str, Sequence[dict[str, Any]]],
) -> Manifest:
    length = config["max_seq_length"]
    splits = {}
    for name, tally in tallies.items():
        counts = tally.counts
        if counts["examples"] != sum(shard["examples"] for shard in shards[name]):
            raise AssertionError(f"The shards of {name} do not add up to its examples: {tally}")
        features = feature_entries(schemas[name])
        splits[name] = {
            "examples": counts["examples"],
            **description.facts.get(name, {}),
            **input_counts(name, tally),
            "features": features,
            "shards": list(shards[name]),
            **({"sidecars": list(sidecars[name])} if sidecars[name] else {}),
            "stats": _common_stats(tally, token_slots(features) or length)
            | description.stats[name],
        }
    return {
        "format_version": format_version_of({**description.header, "tokenizer": tokenizer}, splits),
        **{key: value for key, value in description.header.items() if key != "format_version"},
        "max_seq_length": length,
        **split_sizes(splits),
        "record_layout": description.header.get("record_layout", PADDED),
        "compression": config["compression"],
        "tokenizer": dict(tokenizer),
        **({"tokenizer_source": dict(tokenizer_source)} if tokenizer_source else {}),
        "config": dict(config),
        "warnings": [*_common_warnings(Tally.sum(tallies.values()), shards), *description.warnings],
        "splits": splits,
    }


def input_counts(split: str, tally: Tally) -> dict[str, Any]:
    counts = tally.counts
    if counts["inputs_read"] != counts["inputs_used"] + tally.dropped.counts.total():
        raise AssertionError(f"Some inputs of {split} are unaccounted for: {tally}")
    return {
        "inputs_read": counts["inputs_read"],
        "inputs_used": counts["inputs_used"],
        "dropped": dict(sorted(tally.dropped.counts.items())),
        "repaired": dict(sorted(tally.repaired.counts.items())),
    }


def dropped_lines(tallies: Mapping[str, Tally]) -> bytes:
    """Returns the contents of `dropped.jsonl`. A line that quotes text is readable as it is."""
    entries = (
        {"split": split, **{key: value for key, value in vars(note).items() if value is not None}}
        for split, tally in tallies.items()
        for note in tally.dropped.notes
    )
    lines = (json.dumps(entry, ensure_ascii="text" not in entry) + "\n" for entry in entries)
    return "".join(lines).encode(errors="backslashreplace")  # JSON escapes a lone surrogate so.


def _common_stats(tally: Tally, length: int) -> dict[str, Any]:
    counts = tally.counts
    return {
        "tokens": counts["tokens"],
        "input_tokens": counts["input_tokens"],
        "unknown_rate": tally.rate("unknown_tokens", "input_tokens"),
        "padding_rate": round(1 - counts["tokens"] / (counts["examples"] * length), 6),
        "truncation_rate": tally.rate("truncated_examples", "examples"),
        "truncated_tokens": counts["truncated_tokens"],
    }


def overlap_warnings(split: str, stats: Mapping[str, Any], rows: int) -> Iterator[str]:
    if shared := stats.get("also_in_train"):
        yield (
            f"{shared:,} of the {rows:,} {split} {OVERLAP_PHRASE}, which flatters scores on "
            f"{split}."
        )


def repair_warnings(split: str, tally: Tally, phrases: Mapping[str, str]) -> Iterator[str]:
    """`phrases` says what was done for each reason, besides those that any file of rows has."""
    for reason, count in sorted(tally.repaired.counts.items()):
        if phrase := {**_REPAIRS, **phrases}.get(reason):
            repair = phrase.format(were=conjugate(count, "were"), open=conjugate(count, "open"))
            place = tally.repaired.first(reason).place
            yield f"{count:,} of the {split} {repair}; the first is {place}."


def unknown_warnings(rate: float) -> Iterator[str]:
    if rate > UNKNOWN_RATE_LIMIT:
        yield (
            f"{rate:.1%} of the tokens are unknown to the tokenizer, so a model cannot see that "
            "text. Check the tokenizer's language and --do_lower_case, or make one with "
            "`shardmill train_vocab`."
        )


def _common_warnings(total: Tally, shards: Mapping[str, Sequence[dict[str, Any]]]) -> Iterator[str]:
    yield from unknown_warnings(total.rate("unknown_tokens", "input_tokens"))
    if (rate := total.rate("stripped_words", "words")) > _STRIPPED_RATE_LIMIT:
        yield (
            f"Stripping accents changed {rate:.1%} of the words, which can make different words "
            "the same. Unless a checkpoint expects that, pass --strip_accents=false, with a "
            "tokenizer that has the marks."
        )
    for split, entries in shards.items():
        if empty := sum(entry["examples"] == 0 for entry in entries):
            yield f"{empty} of the {len(entries)} {split} shards are empty. Lower --num_shards."
