"""Summarizes a manifest as text and tables, for the terminal, the README and the report."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from rich import filesize

from shardmill.config.reading import DEFAULT_SOURCE
from shardmill.dataset.manifest import CORPUS, DYNAMIC_AND_PACKED, PADDED, Manifest
from shardmill.tasks import registry

TextTable = list[list[str]]
"""A header and rows. The first column has the rows' titles, and the others hold numbers."""

_MAX_LABELS_SHOWN = _MAX_LANGUAGES_SHOWN = 12
_EDITS = {
    "c4_lines": "lines that fail C4's rules",
    "duplicate_lines": "repeated lines",
    "email_addresses": "email addresses",
    "ip_addresses": "IP addresses",
}
_SHOWN_STATS = {
    "text_bytes": ("bytes of text", "{:,}"),
    "tokens": ("tokens written", "{:,}"),
    "unknown_rate": ("unknown tokens", "{:.2%}"),
    "padding_rate": ("padding", "{:.1%}"),
    "truncation_rate": ("examples truncated", "{:.1%}"),
    "mask_rate": ("tokens masked", "{:.1%}"),
}
_SOURCE_STATS = {
    "documents": ("documents read", "{:,}"),
    "tokens_available": ("tokens available", "{:,}"),
    "passes": ("passes", "{:.4g}"),
    "tokens": ("tokens written", "{:,}"),
    "target_share": ("target share", "{:.1%}"),
    "achieved_share": ("achieved share", "{:.1%}"),
    "unknown_rate": ("unknown", "{:.2%}"),
}


def title_of(manifest: Manifest) -> str:
    if manifest["task"] == CORPUS:
        return "Clean corpus"
    return f"{registry.records_for(manifest).title} dataset"


def describe_records(manifest: Manifest) -> str:
    if manifest["task"] == CORPUS:
        form = "JSON Lines" if manifest["output_format"] == "jsonl" else "Parquet"
        return f"{form} with id, text, url and language"
    objective = f"; objective {manifest['objective']}" if "objective" in manifest else ""
    tokenizer = describe_tokenizer(manifest["tokenizer"])
    length = registry.records_for(manifest).length
    return f"Length {length}; {tokenizer}{objective}{describe_layout(manifest)}"


def describe_layout(manifest: Manifest) -> str:
    """Returns a suffix such as "; packed" for a description, or "" for plain padded records."""
    dynamic, packed = DYNAMIC_AND_PACKED[manifest["record_layout"]]
    return "; packed" * packed + "; masked while training" * dynamic


def record_noun(manifest: Manifest) -> str:
    """Returns what a record is called."""
    _, packed = DYNAMIC_AND_PACKED[manifest.get("record_layout", PADDED)]
    return "sequence" if packed else "example"


def describe_tokenizer(tokenizer: Mapping[str, Any]) -> str:
    return (
        f"{tokenizer['kind']} with {tokenizer['vocab_size']:,} pieces, "
        f"{'lower-cased' if tokenizer['do_lower_case'] else 'cased'}, "
        f"accents {'stripped' if tokenizer['strip_accents'] else 'kept'}"
    )


def counts_table(manifest: Manifest, splits: Collection[str]) -> TextTable:
    """Returns a column for each of the named splits."""
    stats = {**registry.records_for(manifest).stats, **_SHOWN_STATS}
    columns = [dict(_rows(manifest["splits"][name], stats)) for name in splits]
    rows = sorted({row for column in columns for row in column})
    return [["", *splits], *([row[-1], *(one.get(row, "") for one in columns)] for row in rows)]


def sources_of(manifest: Manifest) -> tuple[str, Mapping[str, Mapping[str, Any]]]:
    """Returns the first split's name, and its statistics by source."""
    name, split = next(iter(manifest["splits"].items()))
    return name, split["stats"].get("sources", {})


def sources_table(manifest: Manifest) -> TextTable:
    """Returns a row for each source, or nothing if they have no names."""
    split, sources = sources_of(manifest)
    if list(sources) in ([], [DEFAULT_SOURCE]):
        return []
    table = [[f"{split} by source", *(title for title, _ in _SOURCE_STATS.values())]]
    for name, source in sources.items():
        values = ((source.get(key), form) for key, (_, form) in _SOURCE_STATS.items())
        table.append([name, *("" if one is None else form.format(one) for one, form in values)])
    return table


def funnel_table(manifest: Manifest) -> TextTable:
    """Returns a row for each source and language, with a source's rarest languages in one.

    It returns nothing if that would only repeat the totals.
    """
    rows, most = manifest.get("funnel", ()), _MAX_LANGUAGES_SHOWN
    sources = list(dict.fromkeys(row["source"] for row in rows))
    if len(rows) < 2 and not any(row["language"] for row in rows):
        return []
    table = [["documents by language", "read", "dropped", "kept"]]
    for source in sources:
        own = [row for row in rows if row["source"] == source]
        groups = {row["language"] or "not identified": [row] for row in own[:most]}
        groups |= {f"{len(own) - most} more": own[most:]} if own[most:] else {}
        for language, group in groups.items():
            read, kept = (sum(row[key] for row in group) for key in ("documents", "kept"))
            title = language if sources == [DEFAULT_SOURCE] else f"{source}: {language}"
            table.append([title, f"{read:,}", f"{read - kept:,}", f"{kept:,}"])
    return table


def describe_edits(manifest: Manifest) -> str:
    """Returns a sentence about what cleaning took out of documents, if it took anything."""
    edits = [
        f"{count:,} {_EDITS.get(name, name)}" for name, count in manifest.get("edits", {}).items()
    ]
    return f"Taken out of documents: {', '.join(edits)}." if edits else ""


def _rows(
    split: Mapping[str, Any], stats: Mapping[str, tuple[str, str]]
) -> Iterator[tuple[tuple[int, int, str], str]]:
    """Yields each row's sort key, which ends with its title, and its value."""
    yield (0, 0, "inputs read"), f"{split['inputs_read']:,}"
    yield (0, 1, "inputs used"), f"{split['inputs_used']:,}"
    for reason, count in split["dropped"].items():
        yield (1, 0, f"  dropped: {reason}"), f"{count:,}"
    for reason, count in split["repaired"].items():
        yield (1, 1, f"  repaired: {reason}"), f"{count:,}"
    packed = split["stats"].get("packed_examples")
    noun = "sequences" if packed else "examples" if "features" in split else "documents"
    yield (2, 0, noun), f"{split['examples']:,}"
    if packed:
        yield (2, 1, "examples in them"), f"{packed:,}"
    if split.get("labelled") is False:
        yield (3, _MAX_LABELS_SHOWN + 1, "  without a label"), f"{split['examples']:,}"
    labels = split["stats"].get("label_counts", {})
    for place, (label, count) in enumerate(list(labels.items())[:_MAX_LABELS_SHOWN]):
        yield (3, place, f"  label {label[:40]}"), f"{count:,}"
    if len(labels) > _MAX_LABELS_SHOWN:
        rest = sum(list(labels.values())[_MAX_LABELS_SHOWN:])
        yield (
            (3, _MAX_LABELS_SHOWN, f"  {len(labels) - _MAX_LABELS_SHOWN} more labels"),
            f"{rest:,}",
        )
    for place, (key, (title, form)) in enumerate(stats.items()):
        if key in split["stats"]:
            yield (4, place, title), form.format(split["stats"][key])
    yield (5, 0, "shards"), f"{len(split['shards']):,}"
    yield (5, 1, "size"), filesize.decimal(sum(shard["bytes"] for shard in split["shards"]))
