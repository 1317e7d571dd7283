"""Prints what `inspect` found. All user text is escaped with `printable` first."""

from collections.abc import Sequence
from typing import Any

from rich import box, filesize
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from shardmill.errors import printable
from shardmill.features.decoding import ANSWER, MASKED, UNKNOWN, TextSpans
from shardmill.tools.inspect.command import Inspection
from shardmill.tools.inspect.examples import ShownExample
from shardmill.tools.summary import print_summary, print_text

_STYLES = {MASKED: "magenta", ANSWER: "bold green", UNKNOWN: "red"}
_MAX_VALUES, _MAX_CHARS, _MAX_FILES = 16, 200, 20


def print_inspection(found: Inspection, console: Console) -> None:
    if found.manifest:
        print_summary(found.manifest, found.location, console)
    else:
        _print_files(found, console)
    for sample in found.samples:
        console.print()
        _print_sample(sample, console)
    if found.inferred.get("task") and not any(sample.decoded for sample in found.samples):
        console.print()
        print_text(console, "Pass the --tokenizer that made these records to see them as text.")


def _print_files(found: Inspection, console: Console) -> None:
    task, features = found.inferred["task"], found.inferred["features"]
    print_text(
        console, f"TFRecord files without a manifest{f', for {task}' if task else ''}", "bold"
    )
    rows = [
        [
            one["file"],
            "not counted" if one["records"] is None else f"{one['records']:,}",
            filesize.decimal(one["bytes"]),
            one["compression"],
        ]
        for one in found.files[:_MAX_FILES]
    ]
    if more := len(found.files) - len(rows):
        rows.append([f"and {more:,} more"])
    console.print(_plain_table(["file", "records", "size", "compression"], rows))
    if any(one["records"] is None for one in found.files):
        print_text(console, "`shardmill verify` counts every record.")
    print_text(console, f"Features, from the first {found.inferred['sampled']:,} records:")
    rows = [
        [name, one["dtype"] or "no values", " to ".join(dict.fromkeys(f"{n:,}" for n in sizes))]
        for name, one in features.items()
        for sizes in [(one["fewest"], one["most"])]
    ]
    console.print(_plain_table(["feature", "type", "values"], rows))


def _plain_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for place, title in enumerate(header):
        table.add_column(title, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _print_sample(sample: ShownExample, console: Console) -> None:
    title, decoded = f"{sample.origin}, {sample.unit} {sample.number:,}", sample.decoded
    if decoded:
        facts = [f"{decoded.tokens:,} tokens", *(f"{k}: {v}" for k, v in decoded.facts.items())]
        print_text(console, f"{title} ({'; '.join(facts)})", "bold")
        lines = {name: _text(passage) for name, passage in decoded.segments.items()}
    else:
        print_text(console, title, "bold")
        lines = {
            name: Text(printable(_preview(values)))
            for name, values in sorted(sample.values.items())
        }
    width = max(map(len, map(printable, lines)), default=0)
    for name, text in lines.items():
        label = Text(f"  {printable(name):{width}}  ", "dim")
        console.print(Text.assemble(label, text), soft_wrap=True)
    if decoded and decoded.table:
        table = Table(box=box.SQUARE)
        for passage in decoded.table[0]:
            table.add_column(_text(passage), overflow="fold")
        for row in decoded.table[1:]:
            table.add_row(*map(_text, row))
        console.print(Padding(table, (0, 0, 0, 2), expand=False))


def _text(passage: TextSpans) -> Text:
    """Styles decoded spans. Masks and answers also get brackets, for terminals without colour."""
    text = Text()
    for span in passage:
        shown = span.text if span.target is None else f"{span.text} → {span.target}"
        shown = f"⟦{shown}⟧" if span.mark in (MASKED, ANSWER) else shown
        text.append(printable(shown), _STYLES.get(span.mark or ""))
    return text


def _preview(values: Sequence[Any]) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, bytes):
            text = value[:_MAX_CHARS].decode(errors="backslashreplace")
            return f'"{text}{"..." * (len(value) > _MAX_CHARS)}"'
        return f"{value:.7g}" if isinstance(value, float) else str(value)

    rest = f" ... ({len(values):,} values)" if len(values) > _MAX_VALUES else ""
    return " ".join(map(shown, values[:_MAX_VALUES])) + rest
