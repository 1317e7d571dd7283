"""Shows a manifest to a person."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shardmill.config.corpus import UNNAMED
from shardmill.dataset.folder import DROPPED
from shardmill.dataset.manifest import Manifest
from shardmill.dataset.progress import clock
from shardmill.errors import printable

_MOST_LABELS = 12
_SPLITS_IN_A_TABLE = 5
_UNLISTED = {"not_sampled", "no_negative"}
_TITLES = {
    "squad": "SQuAD",
    "nq": "Natural Questions",
    "sqa": "SQA",
    "wtq": "WikiTableQuestions",
    "wikisql": "WikiSQL",
    "wikisql_supervised": "Supervised WikiSQL",
    "tabfact": "TabFact",
}
_SHOWN_STATS = {
    "unanswerable": ("unanswerable questions", "{:,}"),
    "examples_with_answer": ("examples with the answer", "{:,}"),
    "label_min": ("lowest score", "{:.6g}"),
    "label_max": ("highest score", "{:.6g}"),
    "label_mean": ("mean score", "{:.6g}"),
    "also_in_train": ("also in train", "{:,}"),
    "tokens": ("tokens written", "{:,}"),
    "unknown_rate": ("unknown tokens", "{:.2%}"),
    "padding_rate": ("padding", "{:.1%}"),
    "truncation_rate": ("examples truncated", "{:.1%}"),
    "mask_rate": ("tokens masked", "{:.1%}"),
}
_SOURCE_STATS = {
    "documents": ("documents", "{:,}"),
    "tokens_available": ("tokens\navailable", "{:,}"),
    "passes": ("passes", "{:.4g}"),
    "tokens": ("tokens\nwritten", "{:,}"),
    "target_share": ("target\nshare", "{:.1%}"),
    "achieved_share": ("achieved\nshare", "{:.1%}"),
    "unknown_rate": ("unknown", "{:.2%}"),
}


def print_summary(manifest: Manifest, location: str, console: Console) -> None:
    """Prints the counts, drops and warnings, with a column for each split."""

    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=True)

    task, tokenizer = manifest["task"], manifest["tokenizer"]
    title = _TITLES.get(manifest.get("task_name") or task, task.replace("_", " ").capitalize())
    say(
        f"{title}{' 2.0' * manifest.get('version_2_with_negative', 0)} dataset in {location}",
        "bold",
    )
    say(
        f"Length {manifest['max_seq_length']}; {tokenizer['kind']} with "
        f"{tokenizer['vocab_size']:,} pieces, "
        f"{'lower-cased' if tokenizer['do_lower_case'] else 'cased'}, "
        f"accents {'stripped' if tokenizer['strip_accents'] else 'kept'}"
    )
    splits = list(manifest["splits"].items())
    for first in range(0, len(splits), _SPLITS_IN_A_TABLE):
        console.print(_table(dict(splits[first : first + _SPLITS_IN_A_TABLE])))
    if "sources" in manifest:
        _print_sources(manifest, console)
    if any(set(split["dropped"]) - _UNLISTED for split in manifest["splits"].values()):
        say(f"{DROPPED} gives the file and line of dropped inputs.")
    for warning in manifest["warnings"]:
        say(f"Warning: {warning}", "bold yellow")


def print_estimate(estimate: Mapping[str, Any], location: str, console: Console) -> None:
    share = (
        f"{100 * estimate['sampled_share']:.2g}%" if estimate["sampled_share"] < 0.995 else "all"
    )
    title = f"Estimate for {location}, from {share} of the input. Nothing was written."
    console.print(Text(printable(title), "bold"), soft_wrap=True)
    table = Table("", box=box.SIMPLE_HEAD)
    keys = ("inputs_read", "inputs_used", "examples", "bytes")
    for key in keys:
        table.add_column(key.replace("_", " "), justify="right", no_wrap=True)
    for name, split in estimate["splits"].items():
        table.add_row(name, *(f"{split[key]:,}" for key in keys))
    console.print(table)
    size, working = (filesize.decimal(estimate[key]) for key in ("bytes", "working_bytes"))
    console.out(f"Disk: {size}, and {working} of working files until the end.", highlight=False)
    console.out(
        f"CPU time: about {clock(estimate['cpu_seconds'])} on this machine.", highlight=False
    )


def _print_sources(manifest: Manifest, console: Console) -> None:
    """Prints a row for each source of the training split, and how its files were read."""
    sources = manifest["splits"]["train"]["stats"]["sources"]
    named = list(sources) != [UNNAMED]
    if named:
        table = Table(
            "train by\nsource", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True
        )
        for title, _ in _SOURCE_STATS.values():
            table.add_column(title, justify="right", no_wrap=True)
        for name, source in sources.items():
            cells = (form.format(source[key]) for key, (_, form) in _SOURCE_STATS.items())
            table.add_row(Text(name), *cells)
        console.print(table)
    for name, source in sources.items():
        language = source["sentences_split_as"]
        words = f"{name}: read" if named else "Read"
        words += f" as {' and '.join(source['formats']) or 'empty'}"
        words += f", split into sentences by the rules for {language}" if language else ""
        drops = ", ".join(f"{count:,} {reason}" for reason, count in source["dropped"].items())
        words += f"; dropped {drops}" if drops and named else ""
        console.print(Text(f"{words}."), soft_wrap=True)


def _table(splits: Mapping[str, Mapping[str, Any]]) -> Table:
    columns = [dict(_rows(split)) for split in splits.values()]
    table = Table("", box=box.SIMPLE_HEAD)
    for name in splits:
        table.add_column(name.replace("_", "\n", len(name) > 8), justify="right", no_wrap=True)
    for row in sorted({row for column in columns for row in column}):
        table.add_row(Text(printable(row[-1])), *(column.get(row, "") for column in columns))
    return table


def _rows(split: Mapping[str, Any]) -> Iterator[tuple[tuple[int, int, str], str]]:
    """Yields each row's place in the table, ending with its title, and its value."""
    yield (0, 0, "inputs read"), f"{split['inputs_read']:,}"
    yield (0, 1, "inputs used"), f"{split['inputs_used']:,}"
    for reason, count in split["dropped"].items():
        yield (1, 0, f"  dropped: {reason}"), f"{count:,}"
    for reason, count in split["repaired"].items():
        yield (1, 1, f"  repaired: {reason}"), f"{count:,}"
    yield (2, 0, "examples"), f"{split['examples']:,}"
    if split.get("labelled") is False:
        yield (3, _MOST_LABELS + 1, "  without a label"), f"{split['examples']:,}"
    labels = split["stats"].get("label_counts", {})
    for place, (label, count) in enumerate(list(labels.items())[:_MOST_LABELS]):
        yield (3, place, f"  label {label[:40]}"), f"{count:,}"
    if len(labels) > _MOST_LABELS:
        rest = sum(list(labels.values())[_MOST_LABELS:])
        yield (3, _MOST_LABELS, f"  {len(labels) - _MOST_LABELS} more labels"), f"{rest:,}"
    for place, (key, (title, form)) in enumerate(_SHOWN_STATS.items()):
        if key in split["stats"]:
            yield (4, place, title), form.format(split["stats"][key])
    yield (5, 0, "shards"), f"{len(split['shards']):,}"
    yield (5, 1, "size"), filesize.decimal(sum(shard["bytes"] for shard in split["shards"]))
