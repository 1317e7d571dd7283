"""Shares a tokenized corpus out among parts, so that each is a sample of the whole mix."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from shardmill.config.pretraining import PretrainingConfig
from shardmill.dataset.ledger import Receipts
from shardmill.dataset.manifest import Description
from shardmill.dataset.shards import Part
from shardmill.dataset.tally import Tally
from shardmill.dataset.token_store import TokenStore
from shardmill.draws import key_for
from shardmill.features.mixing import Amounts
from shardmill.features.pretraining import PretrainingExamples, schema_for
from shardmill.features.visits import MOST_WEIGHED, Visits
from shardmill.pipelines import pretraining_report as report
from shardmill.pipelines.build import Build
from shardmill.pipelines.pretraining_mix import Mix, mix_for_training
from shardmill.pipelines.pretraining_sources import Source, add_up, totals_of
from shardmill.pipelines.writing import Plan, count_parts

_BLOCKS_PER_PART, _UNPADDED_SLOTS = 256, 64


@dataclasses.dataclass(frozen=True)
class PretrainingPlan(Plan):
    """Each field is by split. `visits` has the sources that give any text, by their ids."""

    build: Build[PretrainingConfig]
    stores: dict[str, TokenStore]
    sources: dict[str, list[Source]]
    mixes: dict[str, Mix]
    visits: dict[str, dict[int, Visits]]

    def examples(self, part: Part) -> PretrainingExamples:
        config, sources = self.build.config, self.sources[part.split]
        stretches = {
            number: visits.stretch(part.number, part.parts, config.objective == "nsp")
            for number, visits in self.visits[part.split].items()
        }
        blocks = [sources[n].first_block + stretch.loaded for n, stretch in stretches.items()]
        packed, bounds = self.stores[part.split].read(np.concatenate(blocks))
        key = key_for(config.random_seed, f"{part.split} part {part.number}")
        return PretrainingExamples(config, self.build.tokenizer, packed, bounds, stretches, key)

    def account(self, tallies: Mapping[str, Tally]) -> None:
        for split, tally in tallies.items():
            if left := sum(report.not_sampled(self.sources[split], tally)):
                tally.count(inputs_used=-left)
                tally.dropped.counts[report.NOT_SAMPLED] = left

    def describe(self, tallies: Mapping[str, Tally]) -> Description:
        return report.describe(self.build.config, self.sources, self.mixes, tallies)


def plan_pretraining(build: Build[PretrainingConfig], receipts: Receipts) -> PretrainingPlan:
    sources, stores = add_up(build, receipts)
    mixes = {split: Mix.even(tokens_in(own), 1) for split, own in sources.items()}
    train = sources["train"]
    mixes["train"] = mix_for_training(build.config, train, tokens_in(train), stores["train"])
    return plan_for(build, sources, stores, mixes)


def tokens_in(sources: Sequence[Source]) -> Amounts:
    return np.array([source.tokens for source in sources], np.float64)


def plan_for(
    build: Build[PretrainingConfig],
    sources: dict[str, list[Source]],
    stores: dict[str, TokenStore],
    mixes: dict[str, Mix],
) -> PretrainingPlan:
    config, parts, visits = build.config, {}, {}
    # However short, a document fills a padded example. An unpadded one still takes some memory.
    least = config.max_seq_length
    least = min(least, _UNPADDED_SLOTS) if config.dynamic or config.pack else least
    for split, own in sources.items():
        giving = [(n, own[n], passes) for n, passes in enumerate(mixes[split].passes) if passes]
        slots = sum(passes * (one.tokens + one.documents * least) for _, one, passes in giving)
        count = math.ceil(sum(passes * source.blocks for _, source, passes in giving))
        parts[split] = min(count_parts(int(slots), count // _BLOCKS_PER_PART), count)
        visits[split] = {
            number: _plan_visits(config, source, passes, stores[split], parts[split])
            for number, source, passes in giving
        }
    schemas = dict.fromkeys(sources, schema_for(config))
    return PretrainingPlan(
        schemas, totals_of(sources), parts, build, stores, sources, mixes, visits
    )


def _plan_visits(
    config: PretrainingConfig, source: Source, passes: float, store: TokenStore, parts: int
) -> Visits:
    weighed = math.ceil(passes) * source.blocks <= MOST_WEIGHED
    sizes = store.sizes(source.first_block, source.blocks) if weighed else None
    key = key_for(config.random_seed, f"{store.split} blocks of {source.name}")
    return Visits.plan(key, source.blocks, passes, parts, sizes)
