"""The sample of a corpus from which a pretraining build is estimated."""

import dataclasses
import functools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.builds.ledger import Receipts
from shardmill.files import InputFile
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan.costs import StageCost, StageCosts
from shardmill.pipelines.plan.parts import WritePlan, count_parts
from shardmill.pipelines.prepare import InputSample, SplitScales
from shardmill.pipelines.read.costs import reading_costs, sample_sources
from shardmill.pipelines.read.slices import block_size_for, slices_of
from shardmill.readers.corpora import corpus_files
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.costs import shuffling_costs
from shardmill.tasks.pretraining.mix import mix_for_training
from shardmill.tasks.pretraining.plan import (
    BLOCKS_PER_PART,
    PretrainingPlan,
    plan_for,
    slots_of,
    tokens_in,
)
from shardmill.tasks.pretraining.sources import TokenizedCorpus, summarize_sources
from shardmill.tasks.pretraining.tokenizing import split_names, tokenize_slice

_MAX_PASSES = 10

_log = logging.getLogger(__name__)


def sample_corpus(
    scratch: Build[PretrainingConfig], sources: Mapping[str, Sequence[InputFile]]
) -> InputSample:
    config = scratch.config
    samples = sample_sources(sources, config, scratch.folder.root)
    whole = sum(sample.factor * sample.size for sample in samples.values())
    extents = {name: sample.extents for name, sample in samples.items()}
    units = list(slices_of(extents, corpus_files.WINDOW_BYTES, block_size_for(int(whole))))
    factor = max(1, whole / max(1, sum(sample.size for sample in samples.values())))
    project = functools.partial(_project, config, {n: one.factor for n, one in samples.items()})
    inputs = [file for own in sources.values() for file in own]
    is_remote, splits = files.is_remote(config.output_dir), len(split_names(config))
    # A sample may be too small to have a dev split of its own.
    changes: dict[str, Any] = {"dev_fraction": 0, "test_fraction": 0, "cache_dir": None}
    timed = dataclasses.replace(scratch, config=dataclasses.replace(config, **changes))
    tokenize = functools.partial(tokenize_slice, timed)
    reading = reading_costs(timed, inputs, samples, tokenize, 2 * splits, bool(config.cache_dir))
    costs = functools.partial(_costs, reading, factor, block_size_for(int(whole)), is_remote)
    return InputSample(units, project, factor, costs, changes)


def _costs(
    reading: Sequence[StageCost],
    factor: float,
    block_size: int,
    is_remote: bool,
    plan: PretrainingPlan,
    scales: SplitScales,
    _: Mapping[str, int],
) -> StageCosts:
    sources, mix = plan.sources["train"], plan.mixes["train"]
    slots, sampled = slots_of(plan.build.config, sources, mix), tokens_in(sources)
    visits = float(sampled @ mix.passes) / block_size
    parts = {
        split: count_parts(int(scale * slots), int(scale * visits) // BLOCKS_PER_PART)
        for split, (_, _, scale) in scales.items()
    }
    whole = sum(inputs for _, inputs, _ in scales.values())
    tokens = {
        split: (factor * sampled.sum() * inputs / whole, scale * float(sampled @ mix.passes))
        for split, (_, inputs, scale) in scales.items()
    }
    *between, last = shuffling_costs(reading[-1].units, tokens, parts)
    write = dataclasses.replace(last, units=sum(parts.values()), files=2)
    return StageCosts(reading[:-1], reading[-1], between * is_remote, write)


def _project(
    config: PretrainingConfig,
    source_factors: Mapping[str, float],
    build: Build[PretrainingConfig],
    receipts: Receipts,
) -> tuple[WritePlan, SplitScales]:
    """Plans the sample with the full corpus's mix of sources, scaled down to a few passes."""
    corpus = summarize_sources(build, receipts)
    sources, kept = corpus.sources["train"], 1 - config.dev_fraction - config.test_fraction
    factors = [_factor_of(source.name, corpus, source_factors) for source in sources]
    sampled = tokens_in(sources)
    mix = mix_for_training(
        config, build.template, sources, sampled * factors * kept, corpus.stores["train"]
    )
    if mix.limited:
        _log.warning("--max_epochs allows fewer tokens than were asked for.")
    if len(sources) > 1:
        each = zip(sources, mix.passes, mix.shares, strict=True)
        told = (f"{source.name} {share:.1%} in {count:.3g} passes" for source, count, share in each)
        _log.info("The mix is about: %s.", ", ".join(told))
    passes = np.array(mix.passes) * factors * kept
    scale = passes.max() / min(_MAX_PASSES, math.ceil(max(mix.passes)))
    smaller = dataclasses.replace(mix, passes=(passes / scale).tolist())

    read = [corpus.documents_read[name] for name in source_factors]
    inputs = float(np.average(list(source_factors.values()), weights=read))
    one_pass = float((sampled @ factors) / (sampled @ smaller.passes))
    weights = {"train": ("train", inputs * kept, float(scale))}
    weights |= {n: ("train", inputs * own, own * one_pass) for n, own in config.held_out().items()}
    return plan_for(build, corpus, {"train": smaller}), weights


def _factor_of(name: str, corpus: TokenizedCorpus, factors: Mapping[str, float]) -> float:
    """Returns how many times larger a source is than its sample. A language may be in several."""
    if not corpus.is_by_language:
        return factors[name]
    rows = [row for row in corpus.header["funnel"] if row["language"] == name]
    return float(
        np.average([factors[r["source"]] for r in rows], weights=[r["kept"] for r in rows])
    )
