"""Shows a manifest on a terminal."""

from collections.abc import Mapping
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.table import Table
from rich.text import Text

from shardmill.builds import outline
from shardmill.builds.progress import format_duration
from shardmill.dataset.folder import DROPPED
from shardmill.dataset.manifest import Manifest
from shardmill.errors import counted, printable, quoted_list

_SPLITS_IN_A_TABLE = 5
_UNLISTED = {"not_sampled", "no_negative"}


def print_text(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def print_summary(manifest: Manifest, location: str, console: Console) -> None:
    """Prints the counts, drops and warnings, with a column for each split."""
    print_text(console, f"{outline.title_of(manifest)} in {location}", "bold")
    print_text(console, outline.describe_records(manifest))
    if merged := manifest.get("merged"):
        print_text(console, f"Merged from {quoted_list([origin['name'] for origin in merged], 8)}")
    splits = list(manifest["splits"])
    for first in range(0, len(splits), _SPLITS_IN_A_TABLE):
        header, *rows = outline.counts_table(manifest, splits[first : first + _SPLITS_IN_A_TABLE])
        console.print(_table([[n.replace("_", "\n", len(n) > 8) for n in header], *rows]))
    if funnel := outline.funnel_table(manifest):
        console.print(_table(funnel))
    _print_sources(manifest, console)
    if edits := outline.describe_edits(manifest):
        print_text(console, edits)
    if any(set(split["dropped"]) - _UNLISTED for split in manifest["splits"].values()):
        print_text(console, f"{DROPPED} gives the file and place of dropped inputs.")
    for warning in manifest["warnings"]:
        print_text(console, f"Warning: {warning}", "bold yellow")


def print_estimate(estimate: Mapping[str, Any], location: str, console: Console) -> None:
    share = (
        f"{100 * estimate['sampled_share']:.2g}%" if estimate["sampled_share"] < 0.995 else "all"
    )
    title = f"Estimate for {location}, from {share} of the input. Nothing was written."
    console.print(Text(printable(title), "bold"), soft_wrap=True)
    rows = [
        [
            "",
            "inputs read",
            "inputs used",
            "sequences" if estimate["packed"] else "examples",
            "size",
        ]
    ]
    for name, split in estimate["splits"].items():
        counts = (f"{split[key]:,}" for key in ("inputs_read", "inputs_used", "examples"))
        rows.append([name, *counts, filesize.decimal(split["bytes"])])
    console.print(_table(rows))
    size, working = (filesize.decimal(estimate[key]) for key in ("bytes", "working_bytes"))
    console.out(f"Disk: {size}, and {working} of working files until the end.", highlight=False)
    cpu, duration = (format_duration(estimate[key]) for key in ("cpu_seconds", "seconds"))
    workers = counted(estimate["workers"], "worker")
    console.out(f"CPU time: about {cpu} on this machine.", highlight=False)
    console.out(f"Time with {workers}: about {duration}.", highlight=False)
    if estimate["requests"]:
        console.out(f"Requests to the store: about {estimate['requests']:,}.", highlight=False)


def _print_sources(manifest: Manifest, console: Console) -> None:
    """Prints a row for each source of the training split, and how its files were read."""
    if named := outline.sources_table(manifest):
        header = ["\n".join(title.rsplit(" ", 1)) for title in named[0]]
        console.print(_table([header, *named[1:]], pad_edge=False, collapse_padding=True))
    if manifest["config"].get("split_by_language"):
        return
    for name, source in outline.sources_of(manifest)[1].items():
        language = source.get("sentences_split_as")
        words = f"{name}: read" if named else "Read"
        words += f" as {' and '.join(source['formats']) or 'empty'}"
        words += f", split into sentences by the rules for {language}" if language else ""
        drops = ", ".join(f"{count:,} {reason}" for reason, count in source["dropped"].items())
        words += f"; dropped {drops}" if drops and named else ""
        print_text(console, f"{words}.")


def _table(cells: outline.TextTable, **options: Any) -> Table:
    (corner, *titles), *rows = cells
    table = Table(corner, box=box.SIMPLE_HEAD, **options)
    for title in titles:
        table.add_column(title, justify="right", no_wrap=True)
    for name, *numbers in rows:
        table.add_row(Text(printable(name)), *numbers)
    return table
