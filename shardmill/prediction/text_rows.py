"""Opens a raw file whose rows have the one or two texts that a model reads."""

import logging

from shardmill.config.rows import RawRowOptions
from shardmill.config.settings import Config, items_of
from shardmill.errors import ShardmillError, quoted_list
from shardmill.files.inputs import InputFile
from shardmill.models.spec import ModelSpec
from shardmill.readers.tabular.columns import ColumnRequest
from shardmill.readers.tabular.row_files import open_rows
from shardmill.readers.tabular.rows import RowFile

_log = logging.getLogger(__name__)


def open_text_rows(file: InputFile, config: Config, spec: ModelSpec) -> RowFile:
    """Finds the columns that the model was trained to read."""
    options = RawRowOptions.of(config)

    def with_columns(columns: tuple[str, ...]) -> RowFile:
        wanted = ColumnRequest.by_flags(
            columns,
            None,
            labelled=False,
            has_header=options.has_header,
            likely_names=spec.text_columns or (),
        )
        return open_rows(file, wanted)

    # Numbers from training counted a label column, which may now be gone.
    trained = () if all(map(str.isdecimal, spec.text_columns or ())) else spec.text_columns
    try:
        source = with_columns(items_of(options.text_columns or trained))
    except ShardmillError:
        if options.text_columns or not trained:
            raise
        source = with_columns(())
    texts = quoted_list(source.names.values())
    if spec.num_texts not in (None, len(source.names)):
        raise ShardmillError(
            f"The model takes {spec.num_texts} texts, but {file.path} would give it {texts}. Pass "
            "as many --text_columns."
        )
    _log.info("%s: %s; text from %s", file.name, source.form, texts)
    return source
