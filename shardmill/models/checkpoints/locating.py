"""Finds the files of the weights that a path or a Hugging Face name stands for."""

import os
import re

from shardmill import files, hub
from shardmill.dataset.folder import RUN, SWEEP
from shardmill.errors import ShardmillError, quoted_list
from shardmill.models.checkpoints.model_folder import CONFIG
from shardmill.tasks import registry
from shardmill.tokenization.locating import HUB_FILES

MODEL = "model"
_OF_OLD_COMMAND = f"shardmill/run/{MODEL}"
_PICKLES = (".bin", ".pt", ".pth", ".pkl")
_OF_CHECKPOINT = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def locate_weights(source: str) -> tuple[str, list[str]]:
    """Returns the folder of the config and the tokenizer, and the weights' files.

    A TensorFlow checkpoint is given as its `.index` file.
    """
    path = files.locate(source)
    if files.is_folder(path):
        if isinstance(sweep := files.read_json(files.join(path, SWEEP)), dict):
            path = files.join(path, os.path.basename(str(sweep.get("best_run"))))
        inner = (files.join(path, name) for name in (MODEL, _OF_OLD_COMMAND))
        ours = next((one for one in inner if files.exists(files.join(one, CONFIG))), None)
        return _inside(ours or path, source)
    folder, index = os.path.dirname(path), _OF_CHECKPOINT.sub("", path) + ".index"
    if files.exists(index):
        in_module = os.path.basename(folder) == "variables"
        return os.path.dirname(folder) if in_module else folder, [index]
    if files.exists(path):
        if path.endswith((".safetensors", ".h5")):
            return folder, [path]
        raise _unreadable(source, [os.path.basename(path)])
    if not hub.could_be_name(source) or source.endswith((".ckpt", ".h5", ".safetensors")):
        raise ShardmillError(f"The model {source} does not exist. Check the path.")
    of_tasks = (name for task in registry.all_tasks() for name in task.heads().hub_files)
    folder = hub.download(source, (CONFIG, "model*.safetensors", *HUB_FILES, *of_tasks), "model")
    if not any(name.endswith(".safetensors") for name in files.list_folder(folder)):
        raise _unreadable(source, hub.files_of(source))
    return _inside(folder, source)


def latest_checkpoint(folder: str) -> str | None:
    """Returns the name that TensorFlow's file `checkpoint` gives, wherever it was written."""
    path = files.join(folder, "checkpoint")
    head = files.read_bytes(path, 8192).decode(errors="replace") if files.size(path) else ""
    found = re.search(r'^model_checkpoint_path: "(?:.*/)?(.+)"', head, re.MULTILINE)
    return found[1] if found else None


def _inside(folder: str, source: str) -> tuple[str, list[str]]:
    names = files.list_folder(folder)
    if found := [name for name in names if re.fullmatch(r"model(-\d+-of-\d+)?\.safetensors", name)]:
        return folder, [files.join(folder, name) for name in found]
    indexes = [name for name in names if name.endswith(".index")]
    if (latest := f"{latest_checkpoint(folder)}.index") in indexes:
        indexes = [latest]
    if len({re.sub(r"\d+", "", name) for name in indexes}) == 1:  # The steps of one run.
        indexes = [max(indexes, key=lambda name: (len(name), name))]
    if len(indexes) > 1:
        raise ShardmillError(
            f"{source} holds several checkpoints: {quoted_list(indexes)}. Pass one."
        )
    for name in (*indexes, "variables/variables.index", "tf2_model_full.h5", "tf2_model.h5"):
        if files.exists(files.join(folder, name)):
            return folder, [files.join(folder, name)]
    if RUN in names:
        raise ShardmillError(f"The run in {source} has no model yet. Let `shardmill train` go on.")
    raise _unreadable(source, names)


def _unreadable(source: str, names: list[str]) -> ShardmillError:
    if any(name.endswith(_PICKLES) for name in names):
        return ShardmillError(
            f"{source} has its weights only as a PyTorch pickle, such as a .bin file, which could "
            "run code when read. If you trust it, load it with transformers, and call "
            "save_pretrained to get safetensors."
        )
    return ShardmillError(
        f"{source} has no weights: no model.safetensors, TensorFlow checkpoint or tf2_model.h5. "
        "Check the path, and unpack any archive."
    )
