"""`export_dataset`: writes each split of a dataset as Parquet, or for Megatron."""

import logging

from shardmill import files
from shardmill.builds.output_dir import require_empty
from shardmill.config.tools import ExportDatasetConfig
from shardmill.data.opening import open_dataset
from shardmill.dataset.folder import MANIFEST, TOKENIZER
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.lazy import resolve
from shardmill.tokenization.for_transformers import files_for_transformers
from shardmill.tokenization.locating import VOCAB_FILES

_log = logging.getLogger(__name__)


@explaining_os_errors()
def export_dataset(config: ExportDatasetConfig) -> str:
    """Writes the splits and the tokenizer, and returns the folder."""
    dataset, folder = open_dataset(config.data_dir), files.locate(config.output_dir)
    if files.size(folder) is not None or files.exists(files.join(folder, MANIFEST)):
        raise ShardmillError(f"{folder} is a file or a dataset. Choose another --output_dir.")
    if not config.overwrite:
        require_empty(folder)
    write = resolve(f"{__package__}.{config.format}:write_split")
    for name in [config.split] if config.split else dataset.manifest["splits"]:
        for split in dataset.splits(name):
            _log.info("%s: %s.", split.name, write(dataset, split, folder))
    saved = dataset.tokenizer.as_files() | files_for_transformers(dataset.tokenizer)
    files.remove(files.join(folder, TOKENIZER, name) for name in VOCAB_FILES)
    for name, data in saved.items():
        files.publish(files.join(folder, TOKENIZER, name), data)
    return folder
