"""Divides a tokenized corpus among parts, so that each part is a sample of the whole mix."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from shardmill.builds.ledger import Receipts
from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.shuffle import Segments
from shardmill.builds.tally import Tally
from shardmill.features.masked_lm import pretraining_schema
from shardmill.features.mixing import Amounts
from shardmill.features.schema import Examples, Schema
from shardmill.jit import Ints
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.parts import WritePlan, count_parts
from shardmill.rng import key_for
from shardmill.tasks.pretraining import statistics as report
from shardmill.tasks.pretraining.block_schedule import MAX_WEIGHED_VISITS, BlockSchedule
from shardmill.tasks.pretraining.causal import CausalExamples, causal_schema
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.examples import PretrainingExamples
from shardmill.tasks.pretraining.mix import Mix, mix_for_training
from shardmill.tasks.pretraining.sources import SourceStats, TokenizedCorpus, summarize_sources
from shardmill.tasks.pretraining.token_store import TokenStore, decompressed

BLOCKS_PER_PART, _UNPADDED_SLOTS = 256, 64


@dataclasses.dataclass(frozen=True)
class PretrainingPlan(WritePlan):
    """A plan whose dicts are by split. `schedule` has the sources that contribute, by their ids.

    If a split's blocks were `shuffled`, its parts read those instead of the token store.
    """

    build: Build[PretrainingConfig]
    corpus: TokenizedCorpus
    mixes: dict[str, Mix]
    schedule: dict[str, dict[int, BlockSchedule]]
    shuffled: dict[str, Segments] = dataclasses.field(default_factory=dict)

    @property
    def stores(self) -> dict[str, TokenStore]:
        return self.corpus.stores

    @property
    def sources(self) -> dict[str, list[SourceStats]]:
        return self.corpus.sources

    def examples(self, part: Part) -> Examples:
        config, sources = self.build.config, self.sources[part.split]
        schedule_slices = {
            number: schedule.slice_for(part.number, part.parts, config.objective == "nsp")
            for number, schedule in self.schedule[part.split].items()
        }
        blocks = [sources[n].first_block + own.loaded for n, own in schedule_slices.items()]
        read = self.stores[part.split].read
        if segments := self.shuffled.get(part.split):
            read = functools.partial(decompressed, segments.of_range(part.number).read())
        packed, bounds = read(np.concatenate(blocks))
        key = key_for(config.random_seed, f"{part.split} part {part.number}")
        kind = CausalExamples if config.causal else PretrainingExamples
        return kind(config, self.build.tokenizer, packed, bounds, schedule_slices, key)

    def readers_of(self, split: str, blocks: Ints, among: range) -> tuple[Ints, Ints]:
        """Returns pairs of one of the token store's `blocks` and a part that may load it."""
        found, negatives = [np.empty((2, 0), np.int64)], self.build.config.objective == "nsp"
        for number, schedule in self.schedule[split].items():
            first = self.sources[split][number].first_block
            if len(own := blocks[(blocks >= first) & (blocks < first + schedule.blocks)] - first):
                numbers, parts = schedule.readers_of(own, among, self.parts[split], negatives)
                found.append(np.stack([first + numbers, parts]))
        numbers, parts = np.hstack(found)
        return numbers, parts

    def count_late_drops(self, tallies: Mapping[str, Tally]) -> None:
        for split, tally in tallies.items():
            if left := sum(report.not_sampled(self.sources[split], tally)):
                tally.count(inputs_used=-left)
                tally.dropped.counts[report.NOT_SAMPLED] = left

    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        return report.describe(self.build.config, self.corpus, self.mixes, tallies)


def plan_pretraining(build: Build[PretrainingConfig], receipts: Receipts) -> PretrainingPlan:
    corpus = summarize_sources(build, receipts)
    mixes = {split: Mix.even(tokens_in(own), 1) for split, own in corpus.sources.items()}
    train = corpus.sources["train"]
    mixes["train"] = mix_for_training(
        build.config, build.template, train, tokens_in(train), corpus.stores["train"]
    )
    return plan_for(build, corpus, mixes)


def tokens_in(sources: Sequence[SourceStats]) -> Amounts:
    return np.array([source.tokens for source in sources], np.float64)


def plan_for(
    build: Build[PretrainingConfig], corpus: TokenizedCorpus, mixes: dict[str, Mix]
) -> PretrainingPlan:
    config, sources, stores, parts, schedule = build.config, corpus.sources, corpus.stores, {}, {}
    for split, own in sources.items():
        contributing = [
            (n, own[n], passes) for n, passes in enumerate(mixes[split].passes) if passes
        ]
        slots = slots_of(config, own, mixes[split])
        count = math.ceil(sum(passes * source.blocks for _, source, passes in contributing))
        parts[split] = min(count_parts(int(slots), count // BLOCKS_PER_PART), count)
        schedule[split] = {
            number: _schedule_blocks(config, source, passes, stores[split], parts[split])
            for number, source, passes in contributing
        }
    schemas = dict.fromkeys(sources, schema_for(config))
    return PretrainingPlan(schemas, corpus.totals, parts, build, corpus, mixes, schedule)


def slots_of(config: PretrainingConfig, sources: Sequence[SourceStats], mix: Mix) -> float:
    # Even a tiny document fills a padded example, and an unpadded one still takes some memory.
    least = config.max_seq_length
    least = min(least, _UNPADDED_SLOTS) if config.makes_one_pass or config.pack else least
    each = zip(sources, mix.passes, strict=True)
    return sum(passes * (one.tokens + one.documents * least) for one, passes in each)


def schema_for(config: PretrainingConfig) -> Schema:
    if config.causal:
        return causal_schema(config.max_seq_length)
    return pretraining_schema(
        config.max_seq_length, config.predictions, config.dynamic, config.pack
    )


def _schedule_blocks(
    config: PretrainingConfig, source: SourceStats, passes: float, store: TokenStore, parts: int
) -> BlockSchedule:
    weighed = math.ceil(passes) * source.blocks <= MAX_WEIGHED_VISITS
    sizes = store.sizes(source.first_block, source.blocks) if weighed else None
    key = key_for(config.random_seed, f"{store.split} blocks of {source.name}")
    return BlockSchedule.plan(key, source.blocks, passes, parts, sizes)
