"""The settings that every `prepare_*` command has."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

from shardmill.config.hold_out import FractionsConfig
from shardmill.config.inputs import InputConfig
from shardmill.config.settings import Config, Names, setting
from shardmill.errors import ShardmillError


def sequence_length(default: int) -> int:
    """Declares `max_seq_length`, whose default differs by task."""
    field: int = setting(
        default,
        help="Maximum tokens in an example, including the special tokens.",
        minimum=5,
        maximum=65536,
    )
    return field


@dataclasses.dataclass(frozen=True, kw_only=True)
class OutputConfig(InputConfig):
    """Where a build writes, and when it gives up."""

    output_dir: str = setting(help="Folder for the dataset: local, s3:// or gs://.", recorded=False)
    max_bad_fraction: float = setting(
        0.01,
        help="Fail if more than this fraction of a split's inputs are malformed. Up to ten "
        "malformed inputs are always tolerated.",
        minimum=0,
        maximum=1,
        recorded=False,
    )
    overwrite: bool = setting(
        False,
        help="Write into a folder that holds another build or other files. "
        "Only shardmill's own files are removed.",
        recorded=False,
    )

    def manifests_in(self, result: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Returns each output folder's manifest, given the result of the command's function."""
        return {self.output_dir: result}


@dataclasses.dataclass(frozen=True, kw_only=True)
class PrepareConfig(OutputConfig):
    """What records to write, and with which tokenizer."""

    tokenizer: str = setting(
        help="The tokenizer: a Hugging Face name or name@revision, a folder, a tokenizer.json, a "
        "vocab.txt or a SentencePiece model.",
        aliases=("vocab_file", "spm_model_file"),
        recorded=False,
    )
    do_lower_case: bool | None = setting(
        None, help="Lower-case the text. By default, the tokenizer's own setting."
    )
    strip_accents: bool | None = setting(
        None,
        help="Remove accents and other combining marks. By default, the tokenizer's own setting.",
    )
    max_seq_length: int = sequence_length(128)
    random_seed: int = setting(12345, help="Seed of every random choice.")
    num_shards: int | None = setting(
        None,
        help="Number of files for the training split. By default it depends on the split's size.",
        minimum=1,
        maximum=99999,
    )
    compression: str = setting("none", help="Compression of the shards.", choices=("none", "gzip"))


@dataclasses.dataclass(frozen=True, kw_only=True)
class HoldOutConfig(FractionsConfig, PrepareConfig):
    """The settings of a command that divides its inputs so that each label gets its share."""

    @property
    def grouped_by(self) -> str | None:
        """The column whose equal values stay in one split."""
        return None

    def splits_with(self, given: Iterable[str]) -> list[str]:
        """Returns the dataset's splits, given those that have files."""
        names, order = list(given), ("train", "dev", "test")
        for split in self.held_out():
            if split in names or "train" not in names:
                raise ShardmillError(
                    f"--{split}_fraction divides the training files. Give those, and no {split} "
                    "files."
                )
        return sorted([*names, *self.held_out()], key=lambda n: order.index(n.partition("_")[0]))


@dataclasses.dataclass(frozen=True, kw_only=True)
class SplitFilesConfig(HoldOutConfig):
    """The settings of a command that is given the files of each split."""

    train_file: Names | None = setting(
        None, help="Comma-separated globs of the training files.", recorded=False
    )
    dev_file: Names | None = setting(
        None, help="Comma-separated globs of the dev files.", recorded=False
    )
    test_file: Names | None = setting(
        None, help="Comma-separated globs of the test files, which need no labels.", recorded=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._takes_collections:
            self.require_input()

    def require_input(self) -> None:
        if not self.files_by_split():
            raise ShardmillError("There is no input. Pass --train_file, --dev_file or --test_file.")

    def files_by_split(self) -> dict[str, Names]:
        given = {"train": self.train_file, "dev": self.dev_file, "test": self.test_file}
        return {split: patterns for split, patterns in given.items() if patterns}

    @property
    def splits(self) -> list[str]:
        return self.splits_with(self.files_by_split())


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelledRowsConfig(SplitFilesConfig):
    """The settings of a command whose files have rows and columns."""

    group_column: str | None = setting(
        None,
        help="With --dev_fraction or --test_fraction: rows that are equal in this column, such as "
        "a customer's or a document's, stay in one split.",
        recorded_if_given=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group_column and not self.held_out():
            raise ShardmillError(
                "--group_column is for --dev_fraction or --test_fraction. Pass one of those too."
            )

    @property
    def grouped_by(self) -> str | None:
        return self.group_column


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Config):
    """Where and how a job runs. Nothing here changes a byte of the dataset."""

    num_workers: int | None = setting(
        None,
        help="Number of worker processes. By default one per usable core; a small input is handled "
        "in the main process.",
        minimum=1,
    )
    runner: str = setting(
        "DirectRunner",
        help="Beam's runner, such as DaskRunner or DataflowRunner. The default uses this machine.",
    )
    progress: bool = setting(True, help="Show progress on standard error.")
    dry_run: bool = setting(
        False,
        help="Build nothing, and estimate the examples, bytes, time and requests from a sample of "
        "the input. Only the prepare commands can.",
    )
    beam_args: Sequence[str] = ()
    """Beam's own pipeline options, as on a command line."""
