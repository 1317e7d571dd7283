"""Adds up what tokenizing found in each source of a corpus, and checks that it is usable."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from shardmill.builds.ledger import Receipts
from shardmill.builds.tally import Tally
from shardmill.errors import ShardmillError
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.checks import require_documents, require_usable
from shardmill.pipelines.read.documents import EXPECTED_DROPS, CorpusTotals
from shardmill.readers.corpora import cleaning
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.token_store import Run, TokenStore
from shardmill.tasks.pretraining.tokenizing import split_names

NO_NEGATIVE = "no_negative"
_EXPECTED_DROPS = (*EXPECTED_DROPS, NO_NEGATIVE)


@dataclasses.dataclass
class SourceStats:
    """One source in one split. It owns `blocks` blocks of the token store, from `first_block` on.

    `formats` has the first file of each format, and `doubtful` the first file whose document
    boundaries had to be guessed.
    """

    name: str
    tally: Tally = dataclasses.field(default_factory=Tally)
    first_block: int = 0
    blocks: int = 0
    formats: dict[str, str] = dataclasses.field(default_factory=dict)
    doubtful: str = ""
    split_sentences: bool = False

    @property
    def tokens(self) -> int:
        return self.tally.counts["input_tokens"]

    @property
    def documents(self) -> int:
        return self.tally.counts["inputs_used"]


@dataclasses.dataclass(frozen=True)
class TokenizedCorpus:
    """The first three dicts are by split. If it `is_by_language`, the languages are its sources.

    `documents_read` is by the sources that the user named. `header` has keys for the manifest.
    """

    sources: dict[str, list[SourceStats]]
    stores: dict[str, TokenStore]
    totals: dict[str, Tally]
    is_by_language: bool
    documents_read: Mapping[str, int]
    header: dict[str, Any]
    warnings: list[str]


def summarize_sources(build: Build[PretrainingConfig], receipts: Receipts) -> TokenizedCorpus:
    """Raises if the corpus is unusable."""
    config, splits = build.config, split_names(build.config)
    found = {split: dict[str, SourceStats]() for split in splits}
    runs = {split: collections.defaultdict[str, list[Run]](list) for split in splits}
    totals, read = CorpusTotals(config, splits), collections.Counter[str]()
    for unit, result in enumerate(totals.add_each(receipts)):
        own = {result["source"]: result["tallies"]}
        for split, by_name in found.items():
            read[result["source"]] += result["tallies"][split]["counts"].get("inputs_read", 0)
            for name, tallies in (result["languages"] if config.split_by_language else own).items():
                source = by_name.setdefault(name, SourceStats(name))
                source.tally.add_json(tallies[split], totals.lines_before)
                source.formats = result["formats"] | source.formats
                source.doubtful = source.doubtful or "".join(result["doubtful"])
                source.split_sentences |= result["split_sentences"]
            row = 0
            for name, blocks in result["blocks"][split].items():
                runs[split][name].append(Run(unit, row, blocks))
                row += blocks

    names = list(config.sources())
    if config.split_by_language:
        names = sorted({name for own in runs.values() for name in own})
    sources = {
        s: [own.get(name) or SourceStats(name) for name in names] for s, own in found.items()
    }
    stores = {}
    for split, listed in sources.items():
        first_block = 0
        for source in listed:
            source.first_block = first_block
            source.blocks = sum(run.blocks for run in runs[split][source.name])
            first_block += source.blocks
        in_order = [run for name in names for run in runs[split][name]]
        stores[split] = TokenStore.of(build.folder, split, len(receipts), in_order)
        _require_documents(config, split, listed, totals.tallies)
        for source in listed:
            if config.objective == "nsp" and source.documents == 1:
                _drop_only_document(source, totals.tallies[split])
    require_usable(build, totals.tallies, _EXPECTED_DROPS)
    about = totals.manifest_keys(), list(totals.warnings())
    return TokenizedCorpus(sources, stores, totals.tallies, config.split_by_language, read, *about)


def _drop_only_document(source: SourceStats, total: Tally) -> None:
    """Drops a source's only document, since an `nsp` negative must come from the same source."""
    for tally in (total, source.tally):
        tally.dropped.counts[NO_NEGATIVE] += 1
        for name in ("inputs_used", "single_sentences", "input_tokens", "unknown_tokens"):
            tally.counts[name] -= source.tally.counts[name]


def _require_documents(
    config: PretrainingConfig,
    split: str,
    sources: Sequence[SourceStats],
    totals: Mapping[str, Tally],
) -> None:
    total = totals[split]
    used = max((one.documents for one in sources), default=0)
    if used >= (2 if config.objective == "nsp" else 1):
        return
    if config.keeps_funnel and not config.held_out():
        require_documents(total, _EXPECTED_DROPS)
    ways = ["Give more text, with a blank line between documents"]
    if used:
        ways.append("pass --input_format=lines if each line is one")
        lacking = f"{split} has only one" + " in any source" * (len(sources) > 1)
        cause = f"--objective=nsp draws negatives from a second document, and {lacking}"
        ways.append("use --objective=sop")
    elif total.dropped.notes:
        note = total.dropped.notes[0]
        cause = (
            f"All {total.counts['inputs_read']:,} documents of {split} were dropped, the first "
            f"at {note.place} ({note.reason}): {note.detail}"
        )
        if note.reason in cleaning.REASONS:
            ways = ["Loosen that filter"]
        elif note.reason not in _EXPECTED_DROPS:
            ways = ["Check --input_format and --text_field"]
    else:
        cause = f"The {split} split has no documents"
    if not used and sum(own.counts["inputs_used"] for own in totals.values()) == 1:
        ways = [
            "The whole text was read as one. Pass --input_format=lines if each line is one",
            "put a blank line between documents",
        ]
    if split != "train":
        ways.append(f"raise --{split}_fraction")
    else:
        ways += [f"lower --{name}_fraction" for name in config.held_out()]
    raise ShardmillError(f"{cause}. {', or '.join(ways)}.")
