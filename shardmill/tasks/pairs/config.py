"""The settings of `prepare_pairs`, and those that embeddings add to the shared commands."""

import dataclasses
from typing import ClassVar

from shardmill.config.inference import InferenceConfig
from shardmill.config.prepare import LabelledRowsConfig
from shardmill.config.settings import Configs, Names, TaskOptions, setting
from shardmill.config.training import TrainConfig

MAX_NEGATIVES, SCALE = 100, 20.0
POOLINGS = ("mean", "cls", "max", "mean_sqrt_len_tokens", "lasttoken")


@dataclasses.dataclass(frozen=True, kw_only=True)
class PairsConfig(LabelledRowsConfig):
    """Turns queries, the texts that answer them and hard negatives into examples for embeddings."""

    query_column: str = setting("query", help="The query's column, by name or by number from 0.")
    positive_column: str = setting(
        "positive", help="The column of the text that answers it, or of a list of such texts."
    )
    negative_columns: Names | None = setting(
        None,
        help="Comma-separated columns with a hard negative, or a list of them. By default, columns "
        "with a usual name such as negative or negatives.",
    )
    max_negatives: int = setting(
        1,
        help=f"Hard negatives to keep for each training query. Dev and test keep {MAX_NEGATIVES}.",
        minimum=0,
        maximum=MAX_NEGATIVES,
    )
    query_prompt: str | None = setting(
        None,
        help="Text to put before each query, such as 'query: '. By default the prompt of the model "
        "that --tokenizer names, if it has one.",
    )
    document_prompt: str | None = setting(None, help="The same for each positive and negative.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbeddingOptions(TaskOptions):
    extends: ClassVar[Configs] = (TrainConfig,)

    pooling: str | None = setting(
        None,
        help="For embeddings: how the tokens' vectors become one. By default the checkpoint's own "
        "way, or else mean.",
        choices=POOLINGS,
    )
    similarity_scale: float | None = setting(
        None,
        help=f"For embeddings: the factor of the cosines in the loss. By default {SCALE:g}.",
        minimum=1e-3,
        maximum=1000,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class PromptOptions(TaskOptions):
    extends: ClassVar[Configs] = (InferenceConfig,)

    prompt_name: str | None = setting(
        None,
        help="For embeddings of raw texts: which of the model's prompts precedes each, such as "
        "query or document. By default its default prompt, if it has one.",
    )
