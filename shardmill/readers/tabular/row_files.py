"""Opens a file of rows, and detects its format from its contents, not its name."""

from shardmill import text_encoding
from shardmill.files import InputFile
from shardmill.readers.tabular.columns import LABEL, A, ColumnRequest
from shardmill.readers.tabular.dialects import open_delimited
from shardmill.readers.tabular.fasttext import FastTextFile, is_fasttext
from shardmill.readers.tabular.json_rows import JsonFile, is_json
from shardmill.readers.tabular.rows import RowFile
from shardmill.readers.text_files import TextFile, head_of


def open_rows(file: InputFile, wanted: ColumnRequest) -> RowFile:
    """Detects the format and the columns from the start of a file, or raises if it cannot."""
    if head_of(file).startswith(text_encoding.PARQUET_MAGIC):
        from shardmill.readers.tabular.parquet_rows import ParquetFile

        return ParquetFile.open(file, wanted)
    text = TextFile.open(file)
    head = next(text.blocks(), b"")
    if not (is_json(head) or wanted.names.get(A, "text") != "text") and is_fasttext(head):
        names = {A: "text"} | ({LABEL: "label"} if wanted.labelled else {})
        return FastTextFile(file, names, text, structured=wanted.structured_among(names))
    return JsonFile.open(text, head, wanted) if is_json(head) else open_delimited(text, wanted)
