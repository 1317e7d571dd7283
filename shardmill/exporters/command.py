"""`export`: writes a format's files aside, and then publishes them."""

import logging
import os
import shutil
import tempfile
from collections.abc import Callable

from shardmill import files
from shardmill.builds.output_dir import require_empty
from shardmill.config.serving import ExportConfig
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.exporters.hugging_face import write_hugging_face, write_sentence_transformers
from shardmill.exporters.tf1 import write_tf1
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.vocabularies import refuse_stand_in
from shardmill.tokenization.locating import VOCAB_FILES

# A reader takes a folder for complete once it has one of these.
_LAST = ("saved_model.pb", "model.safetensors", "model.onnx", ".index")

_log = logging.getLogger(__name__)


@explaining_os_errors()
def export(config: ExportConfig) -> str:
    """Writes the model, and returns its folder."""
    folder = files.locate(config.output_dir)
    if files.size(folder) is not None:
        raise ShardmillError(f"--output_dir names the file {folder}. Name a folder.")
    if not config.overwrite:
        require_empty(folder)
    source = open_checkpoint(config.model_dir, config.model_config)
    refuse_stand_in(source)
    if os.path.realpath(folder) == os.path.realpath(source.folder):
        raise ShardmillError(f"{folder} holds the model itself. Choose another --output_dir.")
    if config.format == "saved_model":
        from shardmill.exporters.saved_model import write_saved_model

        publish_folder(
            folder, lambda aside: write_saved_model(source, aside, config.max_seq_length)
        )
        if not os.path.basename(folder).isdecimal():
            _log.info("For TensorFlow Serving, name the folder by a version number, as in model/1.")
    elif config.format == "onnx":
        from shardmill.exporters.onnx_export import export_onnx

        publish_folder(folder, lambda aside: export_onnx(source, aside, config))
    else:
        others = {"tf1": write_tf1, "sentence_transformers": write_sentence_transformers}
        write = others.get(config.format, write_hugging_face)
        publish_folder(folder, lambda aside: write(source, aside))
    return folder


def publish_folder(folder: str, write: Callable[[str], None]) -> None:
    """Has `write` fill a local folder, and copies that to `folder`.

    The files that mark a model as complete are removed first, and copied last.
    """
    with tempfile.TemporaryDirectory(prefix="shardmill-") as aside:
        write(aside)
        names = sorted(files.sizes_under(aside), key=lambda name: list(map(name.endswith, _LAST)))
        files.remove(files.join(folder, name) for name in names if name.endswith(_LAST))
        if set(names) & set(VOCAB_FILES):  # An earlier export's could be loaded instead.
            files.remove(files.join(folder, name) for name in VOCAB_FILES)
        for name in names:
            with (
                files.open_file(files.join(aside, name)) as source,
                files.publishing(files.join(folder, name)) as target,
            ):
                shutil.copyfileobj(source, target)
