"""Shares a tokenized corpus out among parts, so that each is a sample of all of it."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from shardmill.config.pretraining import PretrainingConfig
from shardmill.dataset.ledger import Receipts
from shardmill.dataset.manifest import Description
from shardmill.dataset.shards import Part
from shardmill.dataset.tally import Tally
from shardmill.dataset.token_store import TokenStore
from shardmill.draws import key_for, permuted
from shardmill.errors import ShardmillError
from shardmill.features.documents import find_documents
from shardmill.features.pretraining import PretrainingExamples, pretraining_schema
from shardmill.pipelines.build import Build
from shardmill.pipelines.tokenizing import split_names
from shardmill.pipelines.writing import Plan, count_parts
from shardmill.readers.corpus import REPAIRS
from shardmill.tokenization.batches import bounds_of

_BLOCKS_PER_PART = 256


@dataclasses.dataclass(frozen=True)
class PretrainingPlan(Plan):
    build: Build[PretrainingConfig]
    stores: dict[str, TokenStore]

    def examples(self, part: Part) -> PretrainingExamples:
        """Numbers every pass over every block, and takes this part's run of a permutation."""
        config, store = self.build.config, self.stores[part.split]
        total = store.blocks * _passes(config, part.split)
        first, stop = (total * edge // part.parts for edge in (part.number, part.number + 1))
        drawn = permuted(key_for(config.random_seed, f"{part.split} blocks"), total, first, stop)
        passes, blocks = np.divmod(drawn, store.blocks)
        loaded = np.unique(blocks)
        if len(loaded) == 1:  # That may be one document, and a negative needs another.
            loaded = np.union1d(loaded, (loaded + 1) % store.blocks)

        packed, block_bounds = store.read(loaded)
        documents = find_documents(packed)
        first_documents = np.searchsorted(documents, block_bounds)
        places = np.searchsorted(loaded, blocks)
        counts = np.diff(first_documents)[places]
        visits = np.repeat(first_documents[places] - bounds_of(counts)[:-1], counts)
        return PretrainingExamples(
            config,
            self.build.tokenizer,
            packed,
            documents,
            visits + np.arange(len(visits)),
            np.repeat(passes, counts),
            key_for(config.random_seed, f"{part.split} part {part.number}"),
        )

    def describe(self, tallies: Mapping[str, Tally]) -> Description:
        config = self.build.config
        header = {
            "task": "pretraining",
            "task_type": "albert_pretraining",
            "objective": config.objective,
            "max_predictions_per_seq": config.predictions,
        }
        stats: dict[str, dict[str, object]] = {}
        for split, tally in tallies.items():
            examples, negatives = tally.counts["examples"], tally.counts["negatives"]
            stats[split] = {
                "passes": _passes(config, split),
                "masked_tokens": tally.counts["masked_tokens"],
                "mask_rate": tally.rate("masked_tokens", "tokens"),
            }
            if config.objective != "mlm":
                stats[split]["label_counts"] = {"0": examples - negatives, "1": negatives}
        warnings = [*config.warnings(), *_warnings(config, tallies["train"])]
        return Description(header, stats, warnings)


def plan_pretraining(build: Build[PretrainingConfig], receipts: Receipts) -> PretrainingPlan:
    """Adds up the receipts of the slices, and refuses a corpus that cannot serve."""
    config = build.config
    inputs = {split: Tally() for split in split_names(config)}
    blocks: dict[str, list[int]] = {split: [] for split in inputs}
    lines_before: collections.Counter[str] = collections.Counter()
    for receipt in receipts:
        for split, tally in inputs.items():
            tally.add_json(receipt.result["tallies"][split], lines_before)
            blocks[split].append(receipt.result["blocks"][split])
        lines_before.update(receipt.result["lines"])

    parts, stores = {}, {}
    for split, tally in inputs.items():
        _check(config, split, tally)
        stores[split] = store = TokenStore(build.folder, split, bounds_of(blocks[split]))
        # However short, a document fills a padded example.
        slots = tally.counts["input_tokens"] + tally.counts["inputs_used"] * config.max_seq_length
        visits = store.blocks * _passes(config, split)
        wanted = count_parts(slots * _passes(config, split), visits // _BLOCKS_PER_PART)
        parts[split] = min(wanted, visits)
    schema = pretraining_schema(config.max_seq_length, config.predictions)
    return PretrainingPlan(dict.fromkeys(inputs, schema), inputs, parts, build, stores)


def _passes(config: PretrainingConfig, split: str) -> int:
    return config.dupe_factor if split == "train" else 1


def _check(config: PretrainingConfig, split: str, tally: Tally) -> None:
    used = tally.counts["inputs_used"]
    if used >= (2 if config.objective == "nsp" else 1):
        return
    if used:
        cause = f"--objective=nsp draws negatives from a second document, and {split} has only one"
    elif tally.dropped.notes:
        note = tally.dropped.notes[0]
        cause = (
            f"All {tally.counts['inputs_read']:,} documents of {split} were dropped, the first "
            f"at {note.file}, line {note.line}: {note.detail}"
        )
    else:
        cause = f"The {split} split has no documents"
    ways = ["Give more text, with a blank line between documents"]
    if used:
        ways.append("use --objective=sop")
    if config.dev_fraction:
        ways.append(f"{'raise' if split == 'dev' else 'lower'} --dev_fraction")
    raise ShardmillError(f"{cause}. {', or '.join(ways)}.")


def _warnings(config: PretrainingConfig, train: Tally) -> Iterator[str]:
    rate, bare = train.rate("masked_tokens", "tokens"), train.rate("unmasked_examples", "examples")
    reachable = min(config.masked_lm_prob, config.predictions / config.max_seq_length)
    if config.do_whole_word_mask and (rate < 0.8 * reachable or bare > 0.05):
        yield (
            f"{rate:.1%} of the tokens are masked, and {bare:.1%} of the examples have no mask, "
            "because whole words do not fit the budget. In text without spaces a clause counts "
            "as a word: pass --do_whole_word_mask=false."
        )
    single = train.rate("single_sentences", "inputs_used")
    if config.objective != "mlm" and single > 0.9:
        yield (
            f"{single:.0%} of the documents are one line, so their pairs are cut at a word. Put a "
            "sentence on each line, and a blank line only between documents."
        )
    for reason, count in sorted(train.repaired.counts.items()):
        note = train.repaired.first(reason)
        yield f"{REPAIRS[reason]}: {count:,}, the first at {note.file}, line {note.line}."
