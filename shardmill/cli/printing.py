"""Runs each command, and prints its result."""

import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from rich import filesize
from rich.console import Console

import shardmill
from shardmill import files
from shardmill.config.inference import PredictConfig, PredictDatasetConfig
from shardmill.config.prepare import OutputConfig, RunOptions
from shardmill.config.serving import ServeConfig
from shardmill.config.tools import InspectConfig, MergeConfig, VerifyConfig
from shardmill.config.vocab import VocabConfig
from shardmill.errors import ShardmillError, counted, printable, quoted_list
from shardmill.lazy import resolve
from shardmill.text_encoding import REPAIR_REASONS

_log = logging.getLogger(__name__)


def _console() -> Console:
    return Console(width=None if sys.stdout.isatty() else 200)


def summarize(manifest: dict[str, Any], location: str) -> None:
    from shardmill.tools.summary import print_estimate, print_summary

    console = _console()
    if manifest.get("dry_run"):
        print_estimate(manifest, location, console)
    if "format_version" not in manifest:
        return
    print_summary(manifest, location, console)
    if not _stderr_is_stdout():  # A redirected summary must not hide its warnings.
        for warning in manifest["warnings"]:
            _log.warning(warning)
    repairs = {name for split in manifest["splits"].values() for name in split.get("repaired", ())}
    if repairs.intersection(REPAIR_REASONS):
        _log.info("If the repaired lines are in another encoding, name it as --encoding.")


def _stderr_is_stdout() -> bool:
    try:
        return os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except (OSError, ValueError):
        return False


def prepare(function: str) -> Callable[[OutputConfig, RunOptions], None]:
    """Returns a function that runs a task's `prepare_*` function and prints its summaries."""

    def run(config: OutputConfig, options: RunOptions) -> None:
        for folder, manifest in config.manifests_in(resolve(function)(config, options)).items():
            summarize(manifest, folder)

    return run


def merge(config: MergeConfig) -> None:
    summarize(shardmill.merge(config), config.output_dir)


def train_vocab(config: VocabConfig, options: RunOptions) -> None:
    from shardmill.vocabulary.summary import print_vocabulary

    print_vocabulary(shardmill.train_vocab(config, options), config, _console())


def as_json(function: str) -> Callable[[Any], None]:
    return lambda config: print(json.dumps(getattr(shardmill, function)(config)))


def inspect(config: InspectConfig) -> None:
    if config.json:
        print(json.dumps(shardmill.inspect(config)))
        return
    from shardmill.tools.inspect.command import run_inspection
    from shardmill.tools.inspect.terminal import print_inspection

    print_inspection(run_inspection(config), _console())


def verify(config: VerifyConfig) -> None:
    from shardmill.tools.verify.shard import Problem

    found = shardmill.verify(config)
    problems = [Problem(**problem) for problem in found["problems"]]
    if config.json:
        print(json.dumps(found))
    else:
        print("".join(f"{printable(str(problem))}\n" for problem in problems), end="")
        print(
            f"Records: {found['records']:,}. Files: {found['shards']:,} "
            f"({filesize.decimal(found['bytes'])})." + " Nothing is wrong." * (not problems)
        )
    if wrong := list(dict.fromkeys(problem.file for problem in problems)):
        sys.stdout.flush()
        raise ShardmillError(
            f"Something is wrong with {quoted_list(wrong, 3)}. Copy each damaged file again, "
            "or delete it and repeat the command that built the dataset. Move away any stray file."
        )


def path_from(function: str) -> Callable[[Any], None]:
    return lambda config: print(printable(getattr(shardmill, function)(config)))


def serve(config: ServeConfig) -> None:
    shardmill.serve(config)


def predict(config: PredictConfig) -> None:
    written = shardmill.predict(config)
    if config.has_inline_input:
        for line in files.read_bytes(next(iter(written))).splitlines():
            print(printable(json.dumps(json.loads(line), ensure_ascii=False)))
    for path, count in written.items():
        (_log.info if config.has_inline_input else print)(
            f"{count:,} predictions in {printable(path)}"
        )


def predict_dataset(config: PredictDatasetConfig, options: RunOptions) -> None:
    manifest = shardmill.predict_dataset(config, options)
    for warning in manifest.get("warnings", ()):
        _log.warning(warning)
    for split in manifest.get("splits", {}).values():
        count, shards = split["examples"] - split["errors"], counted(len(split["shards"]), "shard")
        print(f"{count:,} predictions in {shards} in {printable(config.output_dir)}")
