"""ALBERT-TF2.0's `converter`."""

import functools
import logging

from shardmill import files
from shardmill.cli.old.parsing import ScriptFlags
from shardmill.errors import ShardmillError
from shardmill.exporters.albert_tf2 import write_h5
from shardmill.exporters.command import publish_folder
from shardmill.models.checkpoints.checkpoint import Checkpoint, config_in, open_checkpoint

_log = logging.getLogger(__name__)


def convert(flags: ScriptFlags) -> None:
    """Converts a TF-Hub module. Version 1 modules have no config, so `--model` gives the size."""
    folder, heads = files.locate(flags.tf_hub_path), flags.model_type == "albert"
    if not files.is_folder(folder):
        raise ShardmillError(f"--tf_hub_path={folder} is not a folder. Unpack the module.")
    config = config_in(folder)
    if config and {"model", "version"} & {*flags.given}:
        _log.info("The module's own %s stands in for --model and --version.", config)
    checkpoint = open_checkpoint(folder, None if config else f"albert-{flags.model}")
    if heads and not checkpoint.own_name("masked_lm.bias"):
        raise ShardmillError(
            f"{folder} has no head for masked words. Pass --model_type=albert_encoder."
        )
    name = "tf2_model_full.h5" if heads else "tf2_model.h5"
    publish_folder(folder, functools.partial(_write, checkpoint, name, heads))
    print(files.join(folder, name))


def _write(checkpoint: Checkpoint, name: str, heads: bool, staging: str) -> None:
    write_h5(checkpoint, files.join(staging, name), heads)
