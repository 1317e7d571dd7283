"""The settings of the commands that look at finished datasets, or combine them."""

import dataclasses

from shardmill.config.settings import Config, Names, setting

_DATASET = "A dataset's folder, or globs of TFRecord files that others wrote."
_TOKENIZER_NAMES = ("vocab_file", "spm_model_file")


def _split() -> str | None:
    field: str | None = setting(None, help="Only this split. By default, all.")
    return field


@dataclasses.dataclass(frozen=True, kw_only=True)
class ScanConfig(Config):
    """The settings of a command that reads every record."""

    num_workers: int | None = setting(
        None,
        help="Number of files to read in parallel. By default, one per usable core.",
        minimum=1,
        maximum=1024,
        recorded=False,
    )
    progress: bool = setting(True, help="Show progress on standard error.", recorded=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InspectConfig(Config):
    """Prints a dataset's summary and some of its examples, decoded."""

    data_dir: Names = setting(help=_DATASET, positional=True)
    split: str | None = _split()
    limit: int = setting(
        3, help="Number of examples to show from each split.", minimum=0, maximum=100_000
    )
    start: int = setting(0, help="The first example to show, counting from 0.", minimum=0)
    tokenizer: str | None = setting(
        None,
        help="Tokenizer for decoding the ids in TFRecord files that shardmill did not write.",
        aliases=_TOKENIZER_NAMES,
    )
    json: bool = setting(False, help="Print one JSON object, with every feature's values.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class VerifyConfig(ScanConfig):
    """Checks every record and file of a dataset, and names those that are damaged."""

    data_dir: Names = setting(help=_DATASET, positional=True)
    split: str | None = _split()
    limit: int = setting(
        3,
        help="Maximum faulty records to list for each file. All records are still checked.",
        minimum=1,
        maximum=100,
    )
    checksums_only: bool = setting(
        False,
        help="Check only the TFRecord framing, checksums, sizes and counts, not the records' "
        "contents.",
    )
    json: bool = setting(False, help="Print one JSON object.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportConfig(Config):
    """Writes one HTML page about a dataset, training runs, or both."""

    data_dir: Names = setting(
        help="The folders of a dataset, of training runs to compare, or of a sweep.",
        positional=True,
    )
    output_file: str = setting("report.html", help="The page to write: local, s3:// or gs://.")
    split: str | None = _split()
    limit: int = setting(
        4, help="Number of examples to show from each split.", minimum=0, maximum=1000
    )
    overwrite: bool = setting(
        False, help="Replace --output_file even if it is not an earlier report."
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class MergeConfig(ScanConfig):
    """Combines datasets, and records from the BERT or ALBERT scripts, into one dataset."""

    inputs: Names | None = setting(
        None,
        help="Datasets, TFRecord files and their meta_data files, as folders or globs. NAME=PATH "
        "assigns pretraining data to the source NAME.",
        positional=True,
        recorded=False,
    )
    output_dir: str = setting(help="Folder for the dataset: local, s3:// or gs://.", recorded=False)
    tokenizer: str | None = setting(
        None,
        help="The tokenizer that made the adopted records, which are those that other scripts "
        "wrote. By default, the input datasets' tokenizer.",
        aliases=_TOKENIZER_NAMES,
        recorded=False,
    )
    do_lower_case: bool | None = setting(
        None,
        help="Whether the adopted records' text was lower-cased. By default, the tokenizer's own "
        "setting.",
    )
    strip_accents: bool | None = setting(
        None,
        help="Whether combining marks were removed from the adopted records' text. By default, the "
        "tokenizer's own setting.",
    )
    train_file: Names | None = setting(
        None,
        help="TFRecord files to adopt into the training split, whatever their names.",
        recorded=False,
    )
    dev_file: Names | None = setting(
        None, help="TFRecord files to adopt into the dev split.", recorded=False
    )
    test_file: Names | None = setting(
        None, help="TFRecord files to adopt into the test split.", recorded=False
    )
    objective: str | None = setting(
        None,
        help="The objective that adopted pretraining records were made for. By default, sop for "
        "ALBERT's records and nsp for BERT's.",
        choices=("sop", "nsp", "mlm"),
    )
    labels: Names | None = setting(
        None,
        help="Names for the label ids in adopted records, in order. By default, the labels of the "
        "benchmark that the meta_data file names, or else the ids themselves.",
    )
    max_bad_fraction: float = setting(
        0.01,
        help="Fail if more than this fraction of an adopted file's records are faulty. Up to ten "
        "faulty records are always tolerated.",
        minimum=0,
        maximum=1,
        recorded=False,
    )
    link: bool | None = setting(
        None,
        help="Hard-link shards where possible, instead of copying them. By default, datasets' "
        "shards are linked and adopted files are copied, because the scripts that wrote those "
        "overwrite them in place.",
        recorded=False,
    )
    overwrite: bool = setting(
        False,
        help="Write into a folder that holds another build or other files. "
        "Only shardmill's own files are removed.",
        recorded=False,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportDatasetConfig(Config):
    """Writes a dataset as Parquet, or as Megatron's .bin and .idx files."""

    data_dir: str = setting(help="Dataset folder that a prepare_* command wrote.", positional=True)
    output_dir: str = setting(help="Folder for the files: local, s3:// or gs://.")
    format: str = setting(
        "parquet",
        help="parquet keeps every feature. megatron keeps only the ids, without masks or padding.",
        choices=("parquet", "megatron"),
    )
    split: str | None = _split()
    overwrite: bool = setting(
        False, help="Write into a folder that holds files, replacing an earlier export."
    )
