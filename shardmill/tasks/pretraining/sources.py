"""Adds up what tokenizing found in each source of a corpus, and checks that it is usable."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

from shardmill.builds.ledger import Receipts
from shardmill.builds.tally import Tally
from shardmill.errors import ShardmillError
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.read import dedup
from shardmill.readers.corpora import filters
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.token_store import TokenStore
from shardmill.tasks.pretraining.tokenizing import split_names
from shardmill.tokenization.batches import offsets_from_lengths

NO_NEGATIVE = "no_negative"
_EXPECTED_DROPS = ("empty_document", "too_short", NO_NEGATIVE, *filters.REASONS, *dedup.REASONS)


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


def summarize_sources(
    build: Build[PretrainingConfig], receipts: Receipts
) -> tuple[dict[str, list[SourceStats]], dict[str, TokenStore]]:
    """Returns each split's sources and token store, or raises if the corpus is unusable."""
    config = build.config
    found = {split: {n: SourceStats(n) for n in config.sources()} for split in split_names(config)}
    blocks: dict[str, list[int]] = {split: [] for split in found}
    totals, lines_before = collections.Counter[str](), collections.Counter[str]()
    for result in (receipt.result for receipt in receipts):
        for split, by_name in found.items():
            source, count = by_name[result["source"]], result["blocks"][split]
            source.tally.add_json(result["tallies"][split], lines_before)
            source.first_block = totals[split] - source.blocks
            source.blocks += count
            source.formats = result["formats"] | source.formats
            source.doubtful = source.doubtful or "".join(result["doubtful"])
            source.split_sentences |= result["split_sentences"]
            blocks[split].append(count)
            totals[split] += count
        lines_before.update(result["lines"])

    sources = {split: list(by_name.values()) for split, by_name in found.items()}
    for split, own in sources.items():
        _require_documents(config, split, own)
        for source in own:
            if config.objective == "nsp" and source.documents == 1:
                _drop_only_document(source)
    require_usable(build, totals_of(sources), _EXPECTED_DROPS)
    return sources, {
        s: TokenStore(build.folder, s, offsets_from_lengths(n)) for s, n in blocks.items()
    }


def totals_of(sources: Mapping[str, Sequence[SourceStats]]) -> dict[str, Tally]:
    return {split: Tally.sum(source.tally for source in own) for split, own in sources.items()}


def _drop_only_document(source: SourceStats) -> None:
    """Drops a source's only document, since an `nsp` negative must come from the same source."""
    source.tally.dropped.counts[NO_NEGATIVE] += 1
    for name in ("inputs_used", "single_sentences", "input_tokens", "unknown_tokens"):
        source.tally.counts[name] = 0


def _require_documents(
    config: PretrainingConfig, split: str, sources: Sequence[SourceStats]
) -> None:
    used, total = max(one.documents for one in sources), Tally.sum(one.tally for one in sources)
    if used >= (2 if config.objective == "nsp" else 1):
        return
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
        if note.reason in filters.REASONS:
            ways = ["Loosen that filter"]
        elif note.reason not in _EXPECTED_DROPS:
            ways = ["Check --input_format and --text_field"]
    else:
        cause = f"The {split} split has no documents"
    if config.dev_fraction:
        ways.append(f"{'raise' if split == 'dev' else 'lower'} --dev_fraction")
    raise ShardmillError(f"{cause}. {', or '.join(ways)}.")
