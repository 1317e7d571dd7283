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
        help="Files read at once. By default, one per usable core.",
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
    limit: int = setting(3, help="Examples to show from each split.", minimum=0, maximum=100_000)
    start: int = setting(0, help="The first example to show, counting from 0.", minimum=0)
    tokenizer: str | None = setting(
        None, help="Spells out the ids in files that others wrote.", aliases=_TOKENIZER_NAMES
    )
    json: bool = setting(False, help="Print one JSON object, with every feature's values.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class VerifyConfig(ScanConfig):
    """Checks every record and file of a dataset, and names those that are damaged."""

    data_dir: Names = setting(help=_DATASET, positional=True)
    split: str | None = _split()
    limit: int = setting(
        3, help="Faulty records to list for each file. All are checked.", minimum=1, maximum=100
    )
    checksums_only: bool = setting(
        False, help="Check frames, checksums, sizes and counts, but not what the records hold."
    )
    json: bool = setting(False, help="Print one JSON object.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReportConfig(Config):
    """Writes one HTML page about a dataset, a training run, or both."""

    data_dir: Names = setting(help="A dataset's folder, a run's, or one of each.", positional=True)
    output_file: str = setting("report.html", help="The page to write: local, s3:// or gs://.")
    split: str | None = _split()
    limit: int = setting(4, help="Examples to show from each split.", minimum=0, maximum=1000)
    overwrite: bool = setting(False, help="Replace a file that is not an earlier report.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MergeConfig(ScanConfig):
    """Combines datasets, and records from the BERT or ALBERT scripts, into one dataset."""

    inputs: Names | None = setting(
        None,
        help="Datasets, TFRecord files and their meta_data files, as folders or globs. "
        "NAME=PATH gives pretraining data a source's name.",
        positional=True,
        recorded=False,
    )
    output_dir: str = setting(help="Folder for the dataset: local, s3:// or gs://.", recorded=False)
    tokenizer: str | None = setting(
        None,
        help="The tokenizer that made the adopted records. By default, the datasets'.",
        aliases=_TOKENIZER_NAMES,
        recorded=False,
    )
    do_lower_case: bool | None = setting(
        None, help="Whether their text was lower-cased. By default, as the tokenizer was made."
    )
    strip_accents: bool | None = setting(None, help="The same for removing combining marks.")
    train_file: Names | None = setting(
        None, help="Records to adopt into the training split, whatever their names.", recorded=False
    )
    dev_file: Names | None = setting(None, help="The same for the dev split.", recorded=False)
    test_file: Names | None = setting(None, help="The same for the test split.", recorded=False)
    objective: str | None = setting(
        None,
        help="What adopted sentence labels mean. By default, sop for ALBERT's records and nsp "
        "for BERT's.",
        choices=("sop", "nsp", "mlm"),
    )
    labels: Names | None = setting(
        None,
        help="The names of adopted label ids, in order. By default, those of the benchmark that "
        "the meta_data file names, or else numbers.",
    )
    max_bad_fraction: float = setting(
        0.01,
        help="Fail when faulty records exceed both this share of an adopted file and ten.",
        minimum=0,
        maximum=1,
        recorded=False,
    )
    link: bool | None = setting(
        None,
        help="Hard-link shards where possible, instead of copying. By default, those of datasets "
        "but not adopted files, which their scripts write over in place.",
        recorded=False,
    )
    overwrite: bool = setting(
        False,
        help="Write into a folder that holds another build or other files. "
        "Only shardmill's own files are removed.",
        recorded=False,
    )
