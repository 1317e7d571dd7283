"""The public configs of the shared commands to which tasks add options.

They are put together from the registry. A type checker cannot follow that, so it is given the
built-in tasks' options by name.
"""

import dataclasses
from typing import TYPE_CHECKING

from shardmill.config import inference, serving, sweep, training
from shardmill.tasks.registry import with_task_options

if TYPE_CHECKING:
    from shardmill.config.rows import LabelColumnOptions, RawRowOptions
    from shardmill.config.windows import SpanSearchOptions
    from shardmill.tasks.classification.config import ClassOptions
    from shardmill.tasks.headlines.config import BeamSearchOptions, HeadlineTrainingOptions
    from shardmill.tasks.pairs.config import EmbeddingOptions, PromptOptions
    from shardmill.tasks.squad.config import NullAnswerOptions
    from shardmill.tasks.tables.config import ConversationOptions, PositionOptions, TableFileOptions
    from shardmill.tasks.tagging.config import AggregationOptions

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class _Inference(
        AggregationOptions,
        PromptOptions,
        BeamSearchOptions,
        PositionOptions,
        NullAnswerOptions,
        SpanSearchOptions,
    ): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class _Training(ClassOptions, EmbeddingOptions, HeadlineTrainingOptions, PositionOptions): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class TrainConfig(_Training, training.TrainConfig): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class SweepConfig(_Training, sweep.SweepConfig): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class PredictDatasetConfig(_Inference, RawRowOptions, inference.PredictDatasetConfig): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class EvaluateConfig(
        _Inference,
        ClassOptions,
        ConversationOptions,
        LabelColumnOptions,
        RawRowOptions,
        inference.EvaluateConfig,
    ): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class PredictConfig(
        _Inference, ConversationOptions, TableFileOptions, RawRowOptions, inference.PredictConfig
    ): ...

    @dataclasses.dataclass(frozen=True, kw_only=True)
    class ServeConfig(_Inference, serving.ServeConfig): ...

else:
    TrainConfig = with_task_options(training.TrainConfig)
    EvaluateConfig = with_task_options(inference.EvaluateConfig)
    PredictConfig = with_task_options(inference.PredictConfig)
    PredictDatasetConfig = with_task_options(inference.PredictDatasetConfig)
    SweepConfig = with_task_options(sweep.SweepConfig)
    ServeConfig = with_task_options(serving.ServeConfig)
