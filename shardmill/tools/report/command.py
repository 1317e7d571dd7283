"""`report`: writes one self-contained HTML page, with no JavaScript and all values escaped."""

import collections
import os
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup
from rich import filesize

from shardmill import files
from shardmill.builds import outline
from shardmill.config.settings import paths_of
from shardmill.config.tools import ReportConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.corpus import Corpus, read_corpus
from shardmill.dataset.folder import INDEX_ENTRY
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError, explaining_os_errors, printable
from shardmill.features.decoding import TextSpans
from shardmill.features.layout import token_slots
from shardmill.jit import Ints
from shardmill.tasks import registry
from shardmill.tools.inspect.examples import show_examples
from shardmill.tools.report import charts, runs
from shardmill.tools.report.comparison import comparison_section
from shardmill.tools.report.funnel import drops_of, funnel_section

_SIGNATURE = b'<meta name="generator" content="shardmill report">'
_MAX_INDEXES, _MAX_ENTRIES, _MAX_BARS = 256, 1 << 20, 30
_MAX_GZIP_RECORDS = 10_000
_KEY_FIGURES = {
    "unknown_rate": "unknown tokens",
    "padding_rate": "padding",
    "truncation_rate": "examples truncated",
    "mask_rate": "tokens masked",
}


@explaining_os_errors()
def report(config: ReportConfig) -> str:
    """Writes the page, and returns its path."""
    dataset, trained = _dataset_and_runs(config)
    path = files.locate(config.output_file)
    if files.is_folder(path):
        raise ShardmillError(f"--output_file names the folder {path}. Name a file.")
    if files.size(path) and not config.overwrite and _SIGNATURE not in files.read_bytes(path, 512):
        raise ShardmillError(
            f"{path} exists, and is no report. Choose another --output_file, or pass --overwrite."
        )
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"direction": _direction, "count": "{:,}".format}
    template = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    compared = comparison_section(trained) if len(trained) > 1 else None
    run = compared["best"] if compared else next(iter(trained), None)
    page = environment.from_string(template).render(
        name=os.path.basename(
            dataset.root if dataset else os.path.commonpath([one.lstrip("/") for one in trained])
        ),
        data=dataset and _dataset_section(dataset, config),
        comparison=compared,
        run=run and runs.run_section(run, dataset if isinstance(dataset, Dataset) else None),
    )
    files.publish(path, page.encode())
    return path


def _dataset_and_runs(config: ReportConfig) -> tuple[Dataset | Corpus | None, list[str]]:
    folders = list(map(files.locate, paths_of(config.data_dir)))
    if pages := [folder for folder in folders if folder.endswith(".html")]:
        raise ShardmillError(f"{pages[0]} is not a folder. Give the page's name as --output_file.")
    found = {folder: runs.runs_in(folder) for folder in folders}
    datasets = [read_corpus(one) or open_dataset(one) for one, own in found.items() if not own]
    if len(datasets) > 1:
        raise ShardmillError("A report shows one dataset at most. Name fewer folders.")
    return next(iter(datasets), None), list(dict.fromkeys(r for own in found.values() for r in own))


def _dataset_section(dataset: Dataset | Corpus, config: ReportConfig) -> dict[str, Any]:
    manifest, dropped = dataset.manifest, dataset.dropped()
    if isinstance(dataset, Corpus):
        splits = [_corpus_section(dataset, name, dropped) for name in manifest["splits"]]
    else:
        listed = dataset.listed_splits(config.split)
        splits = [_split_section(dataset, split, dropped, config.limit) for split in listed]
    return {
        "title": outline.title_of(manifest),
        "shape": outline.describe_records(manifest),
        "warnings": manifest["warnings"],
        "merged": manifest.get("merged", ()),
        "counts": outline.counts_table(manifest, [split["name"] for split in splits]),
        "sources": outline.sources_table(manifest),
        "funnel": funnel_section(manifest),
        "edits": outline.describe_edits(manifest),
        "settings": {key: value for key, value in manifest["config"].items() if value is not None},
        "splits": splits,
    }


def _corpus_section(
    corpus: Corpus, name: str, dropped: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    split, languages = corpus.manifest["splits"][name], collections.Counter[str]()
    for row in corpus.manifest["funnel"]:
        if row["language"] and row["kept"]:
            languages[row["language"]] += row["kept"]
    return {
        "name": name,
        **dict.fromkeys(("examples", "measured"), split["examples"]),
        "unit": "document",
        "key_figures": {"of text": filesize.decimal(split["stats"]["text_bytes"])},
        "charts": {},
        "bars": {"Languages, by documents": _bars(dict(languages.most_common()))}
        if languages and name == "train"
        else {},
        "drops": drops_of(name, split, dropped),
        "samples": [],
    }


def _split_section(
    dataset: Dataset, split: Split, dropped: Sequence[Mapping[str, Any]], limit: int
) -> dict[str, Any]:
    manifest = dataset.manifest
    entry, counts = manifest["splits"][split.name], _lengths(split, token_slots(split.features))
    stats, shown = entry["stats"], min(limit, split.examples)
    # A gzipped shard is read from its start, so take the examples from near there.
    reach = min(split.examples, _MAX_GZIP_RECORDS) if split.gzipped else split.examples
    numbers = [reach * place // shown for place in range(shown)]
    return {
        "name": split.name,
        "examples": split.examples,
        "unit": outline.record_noun(manifest),
        "key_figures": {
            title: f"{stats[key]:.1%}" for key, title in _KEY_FIGURES.items() if key in stats
        },
        "measured": int(counts.sum()),
        "charts": {"Lengths": charts.lengths(counts), "Padding": charts.padding(counts)},
        "bars": dict(_distributions(stats, registry.records_for(manifest).label_titles)),
        "drops": drops_of(split.name, entry, dropped),
        "samples": list(show_examples(dataset, split, [range(n, n + 1) for n in numbers])),
    }


def _lengths(split: Split, longest: int) -> Ints:
    """Counts the examples of each length. In a large split, it samples evenly spaced shards."""

    def of_shard(shard: Mapping[str, Any]) -> Ints:
        size = INDEX_ENTRY.itemsize
        data = files.read_bytes(files.join(split.root, shard["index"]), _MAX_ENTRIES * size)
        tokens = np.frombuffer(data, INDEX_ENTRY, len(data) // size)["tokens"]
        return np.bincount(np.minimum(tokens, longest), minlength=longest + 1)

    shards = split.shards[:: max(1, -(-len(split.shards) // _MAX_INDEXES))]
    return sum(files.in_parallel(split.root, of_shard, shards), np.zeros(longest + 1, np.int64))


def _distributions(
    stats: Mapping[str, Any], titles: Sequence[str] | None
) -> Iterator[tuple[str, list[Any]]]:
    if labels := stats.get("label_counts"):
        names = titles or labels
        yield "Labels, by examples", _bars(dict(zip(names, labels.values(), strict=False)))
    if len(sources := stats.get("sources", {})) > 1:
        yield "Sources, by tokens", _bars({name: own["tokens"] for name, own in sources.items()})


def _bars(counts: Mapping[str, int]) -> list[tuple[str, int, float]]:
    """Returns each name with its count and share. If there are too many, the rarest share a bar."""
    shown = list(counts.items())
    if len(shown) > _MAX_BARS:
        shown = collections.Counter(counts).most_common(_MAX_BARS - 1)
        rest = sum(counts.values()) - sum(count for _, count in shown)
        shown.append((f"{len(counts) - len(shown):,} others", rest))
    return [(name, count, count / max(1, sum(counts.values()))) for name, count in shown]


def _direction(passage: TextSpans) -> str:
    """Returns "rtl" or "ltr", by the majority of the letters.

    A browser would go by the first letter, which may belong to [MASK].
    """
    text = "".join(span.text if span.target is None else span.target for span in passage)
    kinds = collections.Counter(map(unicodedata.bidirectional, text))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"
