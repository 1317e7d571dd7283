"""The settings of `prepare_tables`, and those that tables add to the shared commands."""

import dataclasses
from collections.abc import Iterable
from typing import ClassVar

from shardmill.config.inference import InferenceConfig, PredictConfig, SplitInferenceConfig
from shardmill.config.masking import MaskingConfig
from shardmill.config.prepare import SplitFilesConfig, sequence_length
from shardmill.config.settings import Configs, Names, TaskOptions, setting
from shardmill.config.training import TrainConfig
from shardmill.errors import ShardmillError

SQA, WTQ, WIKISQL, SUPERVISED = "sqa", "wtq", "wikisql", "wikisql_supervised"
TABFACT, PRETRAINING = "tabfact", "pretraining"
_FOR_PRETRAINING = (
    *("dupe_factor", "masked_lm_prob", "max_predictions_per_seq", "always_continue_cells"),
    *("min_question_length", "max_question_length"),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TablesConfig(MaskingConfig, SplitFilesConfig):
    """Turns questions or text about tables into TAPAS's examples."""

    task_name: str = setting(
        help="What the model is to learn. For your own questions: sqa if the answers are cells, "
        "wtq if they can also be counts, sums or averages.",
        choices=(SQA, WTQ, WIKISQL, SUPERVISED, TABFACT, PRETRAINING),
    )
    data_dir: str | None = setting(
        None,
        help="The task's folder as released. With --train_file, --dev_file or --test_file, the "
        "folder that holds the tables.",
        recorded=False,
    )
    max_seq_length: int = sequence_length(512)
    drop_rows_to_fit: bool = setting(
        True, help="Drop a table's last rows if it is too long even with one word in each cell."
    )
    cell_values: str = setting(
        "auto",
        help="How to read numbers and dates in cells. by_column also reads 1.200,5, (40) and "
        "25-Mar-21, in the style of their column. auto takes tapas for the benchmarks' own files "
        "and for Interaction records, and by_column for any others.",
        choices=("auto", "tapas", "by_column"),
        recorded_if_given=True,
    )
    write_interactions: str = setting(
        "none",
        help="Also write each split as TAPAS's Interaction records.",
        choices=("none", "binary", "text"),
    )
    dupe_factor: int = setting(
        10,
        help="For pretraining: the number of examples to make from each table.",
        minimum=1,
        maximum=10_000,
    )
    always_continue_cells: bool = setting(
        True, help="For pretraining: mask whole cells, not only whole words."
    )
    min_question_length: int = setting(
        8, help="For pretraining: the fewest tokens of text before a table.", minimum=1
    )
    max_question_length: int = setting(
        32,
        help="For pretraining: the most tokens of text before a table. The last word may run past "
        "this.",
        minimum=1,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_question_length > self.max_question_length:
            raise ShardmillError("--min_question_length is above --max_question_length. Lower it.")
        for entry in self.settings() if self.task_name != PRETRAINING else ():
            if entry.name in _FOR_PRETRAINING and getattr(self, entry.name) != entry.default:
                raise ShardmillError(
                    f"--{entry.name} is only for --task_name=pretraining. Leave it out."
                )

    def require_input(self) -> None:
        if not (self.data_dir or self.files_by_split()):
            raise ShardmillError(
                "There is no input. Pass --data_dir, or --train_file, --dev_file or --test_file."
            )

    def recorded(self) -> dict[str, object]:
        unused = () if self.task_name == PRETRAINING else _FOR_PRETRAINING
        own = {name: value for name, value in super().recorded().items() if name not in unused}
        if self.task_name == PRETRAINING:  # Its manifests have always ended with this key.
            own["dev_fraction"] = own.pop("dev_fraction", 0.0)
        return own

    @property
    def pretraining_dev_fraction(self) -> float:
        """Tables for pretraining have no labels to share out, and go to dev by their id alone."""
        return self.dev_fraction * (self.task_name == PRETRAINING)

    def splits_with(self, given: Iterable[str]) -> list[str]:
        splits = super().splits_with(given)
        if not self.pretraining_dev_fraction:
            return splits
        if splits != ["train", *self.held_out()]:
            raise ShardmillError("--dev_fraction divides the training files. Give only those.")
        return ["train", "dev", *splits[1:]]

    def held_out(self) -> dict[str, float]:
        fractions = super().held_out().items()
        return {s: own for s, own in fractions if s != "dev" or self.task_name != PRETRAINING}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PositionOptions(TaskOptions):
    extends: ClassVar[Configs] = (TrainConfig, InferenceConfig)

    reset_position_index_per_cell: bool | None = setting(
        None,
        help="For tables: restart the position ids in each cell. By default, the checkpoint's own "
        "setting.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConversationOptions(TaskOptions):
    extends: ClassVar[Configs] = (SplitInferenceConfig,)

    true_previous_answers: bool = setting(
        False,
        help="For a conversation about a table: give the model the true answer to the previous "
        "question, instead of its own prediction.",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableFileOptions(TaskOptions):
    extends: ClassVar[Configs] = (PredictConfig,)

    table_file: str | None = setting(
        None, help="For tables: a CSV file to ask about, instead of other input.", input=True
    )
    question: Names | None = setting(
        None, help="A question or statement about --table_file. Repeat it for more.", prose=True
    )

    def __post_init__(self) -> None:
        if bool(self.table_file) != bool(self.question):
            raise ShardmillError("--table_file and --question go together. Pass both.")
        super().__post_init__()
