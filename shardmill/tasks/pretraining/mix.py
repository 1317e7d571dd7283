"""Turns the wanted shares of the sources into a number of passes over each."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from shardmill.features.mixing import Amounts, allocate_budget, min_budget_for
from shardmill.rng import key_for, permuted
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.examples import token_expansion
from shardmill.tasks.pretraining.sources import SourceStats
from shardmill.tasks.pretraining.token_store import TokenStore
from shardmill.tokenization.template import Template

_MEASURED_TOKENS, _MIN_MEASURED_BLOCKS, _MAX_MEASURED_PASSES = 1 << 22, 256, 16


@dataclasses.dataclass(frozen=True)
class Mix:
    """Each source's passes and target share. `limited` means that --max_epochs cut the total."""

    passes: list[float]
    shares: list[float]
    limited: bool = False

    @classmethod
    def even(cls, sizes: Amounts, passes: float) -> Self:
        return cls(np.where(sizes > 0, passes, 0).tolist(), (sizes / sizes.sum()).tolist())


def mix_for_training(
    config: PretrainingConfig,
    template: Template,
    sources: Sequence[SourceStats],
    sizes: Amounts,
    store: TokenStore,
) -> Mix:
    """Returns the passes over each source that give the wanted shares and token budget.

    `sizes` are the tokens that the sources have. The shares and the budget count tokens written.
    """
    most = config.max_epochs or math.inf
    if config.sampling == "natural" and not (config.token_budget or config.weights()):
        return Mix.even(sizes, min(config.passes, most))
    yields = (
        np.array([_measure_expansion(config, template, source, store) for source in sources])
        * sizes
    )
    factors = np.array([config.weights().get(source.name, 1.0) for source in sources])
    limits = most * np.maximum(yields, 1)
    budget = config.token_budget or config.dupe_factor * yields.sum()
    if config.makes_one_pass and not config.token_budget:
        budget = min_budget_for(yields, sizes, config.alpha, limits, factors)
    amounts = allocate_budget(budget, sizes, config.alpha, limits, factors)
    passes = np.round(amounts / np.maximum(yields, 1), 12)
    limited = bool(amounts.sum() < 0.999 * budget)
    return Mix(passes.tolist(), (amounts / amounts.sum()).tolist(), limited)


def _measure_expansion(
    config: PretrainingConfig, template: Template, source: SourceStats, store: TokenStore
) -> float:
    """Returns the ratio of tokens written to tokens read in a pass, from a sample of blocks."""
    if not source.documents:
        return 0
    wanted = max(_MIN_MEASURED_BLOCKS, source.blocks * _MEASURED_TOKENS // source.tokens)
    key = key_for(config.random_seed, "measured blocks")
    blocks = np.sort(permuted(key, source.blocks, 0, min(wanted, source.blocks)))
    packed, _ = store.read(source.first_block + blocks)
    passes = min(max(1, _MEASURED_TOKENS // len(packed)), _MAX_MEASURED_PASSES)
    return token_expansion(config, template, packed, passes)
