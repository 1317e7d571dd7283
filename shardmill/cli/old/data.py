"""The scripts that only write records. Each builds a hidden dataset, and exports its files."""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

import shardmill
from shardmill import files
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.cli.old.scripts import BERT, TF2
from shardmill.cli.old.single_files import write_shards, write_split
from shardmill.cli.printing import summarize
from shardmill.config.settings import Names, items_of
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import DROPPED, TOKENIZER
from shardmill.dataset.reading import Dataset
from shardmill.errors import ShardmillError
from shardmill.readers import text_files

_META_KEYS = (
    *("task_type", "processor_type", "num_labels", "train_data_size", "eval_data_size"),
    *("test_data_size", "max_seq_length", "max_predictions_per_seq", "max_query_length"),
    *("doc_stride", "version_2_with_negative"),
)

_log = logging.getLogger(__name__)


def create_pretraining_data(flags: ScriptFlags) -> None:
    outputs = [files.locate(path) for path in items_of(flags.output_file) if path]
    names = ("input_file", "max_predictions_per_seq", "masked_lm_prob", "short_seq_prob")
    with staging_folder([*outputs, flags.meta_data_file_path], flags.input_file) as staging:
        config = shardmill.PretrainingConfig(
            **shared_settings(flags, staging),
            **flags.pick(*names, "random_seed", "dupe_factor", "do_whole_word_mask"),
            input_format="sentences",
            objective="nsp" if flags.dialect == BERT or flags.random_next_sentence else "sop",
            ngram=flags.ngram or flags.max_ngram_size or 1,
            num_shards=len(outputs),
            compression="gzip" if flags.gzip_compress else "none",
        )
        dataset = build_dataset("prepare_pretraining", config, flags, ", ".join(outputs[:3]))
        write_shards(dataset.splits("train")[0], outputs)
        _write_meta_data(dataset, flags.meta_data_file_path, {})


def create_finetuning_data(flags: ScriptFlags) -> None:
    paths = flags.pick(
        train="train_data_output_path", dev="eval_data_output_path", test="test_data_output_path"
    )
    with staging_folder(
        [*paths.values(), flags.meta_data_file_path], flags.squad_data_file
    ) as staging:
        if flags.fine_tuning_task_type == "squad":
            flags.require("squad_data_file", to="write SQuAD's records")
            if others := [name for name in flags.given if name.startswith(("eval_", "test_"))]:
                raise ShardmillError(
                    f"Only SQuAD's training records are written. Leave out --{others[0]}."
                )
            settings = shared_settings(flags, staging) | window_settings(flags)
            config: Any = shardmill.SquadConfig(**settings, train_file=flags.squad_data_file)
            dataset = build_dataset("prepare_squad", config, flags, paths["train"])
        else:
            flags.require("input_data_dir", to="write a GLUE task's records")
            task, folder = flags.classification_task_name, flags.input_data_dir
            config = glue_config(flags, shared_settings(flags, staging), task, folder)
            dataset = build_dataset("prepare_glue", config, flags, paths["train"])
        sizes = dict.fromkeys(("eval_data_size", "test_data_size"))
        for name, path in paths.items():
            split = dataset.splits(glue_split(dataset, name, flags))[0]
            write_split(split, path, as_floats=tf2_floats(flags))
            sizes[f"{name.replace('dev', 'eval')}_data_size"] = split.examples
        _write_meta_data(dataset, flags.meta_data_file_path, sizes)


def prepare_nq_data(flags: ScriptFlags) -> None:
    output, split = flags.output_tfrecord, "train" if flags.is_training else "test"
    with staging_folder([output], flags.input_jsonl) as staging:
        pages = flags.input_jsonl
        if flags.max_examples > 0:
            pages = _first_lines(pages, flags.max_examples, files.join(staging, "first.jsonl"))
        config = shardmill.NqConfig(
            **shared_settings(flags, staging) | window_settings(flags) | {f"{split}_file": pages},
            include_unknowns=max(0, flags.include_unknowns),
            max_contexts=flags.max_contexts,
        )
        dataset = build_dataset("prepare_nq", config, flags, output)
        write_split(dataset.splits(split)[0], output)
        if dataset.manifest["added_tokens"]:
            folder = _beside(output, TOKENIZER)
            dataset.tokenizer.write_to(folder)
            _log.warning("The records use markers that --vocab_file lacks. %s has them.", folder)


def shared_settings(
    flags: ScriptFlags, folder: str, tokenizer: str | None = None
) -> dict[str, Any]:
    """Returns the settings that all `prepare_*` commands share, for a dataset in `folder`."""
    own = {"tokenizer": tokenizer or flags.tokenizer, "output_dir": files.join(folder, "data")}
    return (
        own
        | flags.pick("do_lower_case", "max_seq_length", "max_bad_fraction")
        | {"overwrite": True}
    )


def window_settings(flags: ScriptFlags) -> dict[str, Any]:
    return flags.pick("doc_stride", "max_query_length", "version_2_with_negative")


def glue_config(flags: ScriptFlags, settings: dict[str, Any], task: str, folder: str) -> Any:
    if task.lower() == "xnli" and "xnli_language" not in flags.given:
        _log.warning(
            "XNLI is read in Chinese, as the old script did. --xnli_language changes that."
        )
    config = shardmill.GlueConfig(
        **settings, task_name=task, data_dir=folder, xnli_languages=flags.xnli_language
    )
    if config.several_tasks:
        raise ShardmillError(f"The task is {task!r}, but the old scripts take one. Name one.")
    return config


def glue_split(dataset: Dataset, name: str, flags: ScriptFlags) -> str:
    """Returns the dataset's split for `name`, choosing MNLI's matched or mismatched one."""
    task = str(flags.task_name or flags.classification_task_name).lower().replace("-", "")
    mismatched = flags.mnli_type == "mismatched" or task in ("mismnli", "mnlimm")
    wanted = f"{name}_{'mis' * mismatched}matched"
    return wanted if wanted in dataset.manifest["splits"] else name


def tf2_floats(flags: ScriptFlags) -> tuple[str, ...]:
    """Returns the integer features that this dialect's scripts expect as floats."""
    return ("p_mask", "is_impossible") if flags.dialect == TF2 else ()


def build_dataset(
    function: str, config: Any, flags: ScriptFlags, location: str | None = None
) -> Dataset:
    getattr(shardmill, function)(config, shardmill.RunOptions(num_workers=flags.num_workers))
    dataset = open_dataset(config.output_dir)
    summarize(dataset.manifest, location or config.output_dir)
    return dataset


def require_distinct_outputs(outputs: Sequence[str | None], inputs: Names | None) -> list[str]:
    """Returns the outputs' paths, or raises if one is an input, a folder or given twice."""
    paths = [files.locate(path) for path in outputs if path]
    taken = set(files.match(inputs)) if inputs and paths else set()
    for path in paths:
        if path in taken or paths.count(path) > 1 or files.is_folder(path):
            raise ShardmillError(
                f"{path} is an input, a folder or another output too. Give each output a file "
                "of its own."
            )
    return paths


@contextlib.contextmanager
def staging_folder(outputs: Sequence[str | None], inputs: Names | None) -> Iterator[str]:
    """Yields a hidden folder beside the first output. It is kept after a failure, for resuming."""
    paths = require_distinct_outputs(outputs, inputs)
    yield (staging := _beside(paths[0], "shardmill"))
    kept, dropped = _beside(paths[0], DROPPED), files.join(staging, "data", DROPPED)
    files.remove([kept])
    if files.size(dropped):
        files.publish(kept, files.read_bytes(dropped))
        _log.info("The list of dropped inputs is %s.", kept)
    files.remove_folder(staging)


def _beside(path: str, suffix: str) -> str:
    """Returns a hidden path beside `path`, which a glob such as `train*` does not match."""
    folder, name = os.path.split(files.locate(path))
    return files.join(folder, f".{name}.{suffix}")


def _write_meta_data(dataset: Dataset, path: str | None, sizes: dict[str, Any]) -> None:
    known = dataset.manifest | sizes
    if path:
        meta = {key: known[key] for key in _META_KEYS if known.get(key) is not None}
        files.publish(files.locate(path), files.json_bytes(meta))


def _first_lines(patterns: Names, count: int, path: str) -> str:
    def lines() -> Iterator[bytes]:
        for file in files.describe(files.match(patterns)):
            with text_files.unpacking(file) as stream:
                yield from (line.rstrip() + b"\n" for line in stream if line.strip())

    with files.publishing(path) as target:
        target.writelines(itertools.islice(lines(), count))
    return path
