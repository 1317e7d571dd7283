"""Answers questions about tables: those of a split, of raw files, or about one CSV file."""

import collections
import csv
import io
import itertools
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from shardmill import files
from shardmill.config.settings import paths_of
from shardmill.dataset.reading import Dataset, Split, with_inherited_keys
from shardmill.errors import BadInput, ShardmillError, quoted
from shardmill.prediction.formats import as_text_cell, write_predictions
from shardmill.prediction.instances import InstanceFormat, require_question, require_text
from shardmill.prediction.job import PredictJob
from shardmill.prediction.predictor import Prediction, Predictor
from shardmill.tasks.tables.cell_selection import (
    NO_AGGREGATION,
    CellSelectionConfig,
    cell_selection_of,
)
from shardmill.tasks.tables.config import SQA, TableFileOptions
from shardmill.tasks.tables.features.cell_styles import CellStyles, misread_warning
from shardmill.tasks.tables.features.cells import EMPTY, with_empty_token
from shardmill.tasks.tables.features.converting import ConversionOptions, convert
from shardmill.tasks.tables.features.inputs import LABELS, Conversation, Question, Table
from shardmill.tasks.tables.features.questions import QuestionExamples, question_schema
from shardmill.tasks.tables.metrics import (
    Entry,
    TablePrediction,
    pair_with_outputs,
    prediction_fields,
)
from shardmill.tasks.tables.model import TableModel
from shardmill.tasks.tables.readers.opening import is_benchmark, open_questions
from shardmill.tasks.tables.readers.table_files import read_table, regular_table
from shardmill.training.engines.base import NOT_FINITE
from shardmill.training.model_loading import require_decodable

FOR_SCORERS = "predictions.tsv"
_ID = re.compile(r"(.*)-([^-]*)_(\d+)", re.DOTALL)
_COLUMNS = ("question_id", "id", "annotator", "position", "answer_coordinates")

_TABLE_FORMS = 'a list of rows with the header first, or an object such as {"city": ["Rome"]}'
_EXAMPLE_TABLE = [["city", "people"], ["Rome", "2800000"], ["Oslo", "700000"]]
_ROW_SCHEMA = {"type": "array", "items": {"type": ["string", "number", "null"]}}
_TABLE_SCHEMA = {
    "description": "Rows, the header first; or each column under its name.",
    "oneOf": [
        {"type": "array", "items": _ROW_SCHEMA, "minItems": 2},
        {"type": "object", "additionalProperties": _ROW_SCHEMA},
    ],
}

Replies = Iterable[tuple[Entry, TablePrediction | None]]

_log = logging.getLogger(__name__)


class TablePredictor(Predictor[TableModel, Conversation]):
    @property
    def instance_format(self) -> InstanceFormat:
        text = "Which city is larger?" if self._selection else "Rome is larger than Oslo."
        example = {"question": text, "table": _EXAMPLE_TABLE}
        return InstanceFormat(("question", "table"), example, json_schemas={"table": _TABLE_SCHEMA})

    def parse_instance(self, instance: dict[str, Any]) -> Conversation:
        question = Question("", require_question(instance), 0)
        return Conversation("", _table(instance["table"]), [question])

    def predict(self, instances: Sequence[Conversation]) -> Iterator[Prediction]:
        return (dict(prediction_fields(*pair)) for pair in self._run(instances))

    def write_splits(
        self, job: PredictJob, dataset: Dataset, splits: Sequence[Split]
    ) -> dict[str, int]:
        require_decodable(self.model, split := splits[0])
        return _write(
            job, self._selection, pair_with_outputs(split.inputs(), self.runner.run(dataset, split))
        )

    def write_files(self, job: PredictJob) -> dict[str, int]:
        if (options := TableFileOptions.of(job.config)).table_file:
            return _write(
                job, self._selection, self._run(self._conversations(options, job.config.encoding))
            )
        sources = [open_questions(file, None) for file in job.raw_files()]
        styles = CellStyles(corrects=not any(map(is_benchmark, sources)))
        replies = (
            ({"file": source.file.name, **entry}, reply)
            for source in sources
            for chunk in source.chunks()
            for entry, reply in self._run(source.parse(chunk.data, chunk.line), styles)
        )
        written = _write(job, self._selection, replies)
        if styles.misread:
            _log.warning(misread_warning(styles.misread, "the tables"))
        return written

    @property
    def _selection(self) -> CellSelectionConfig | None:
        return cell_selection_of(self.model.spec)

    def _conversations(self, options: TableFileOptions, encoding: str | None) -> list[Conversation]:
        """To a model that does not aggregate, such as SQA's, the questions are one conversation."""
        path = files.locate(options.table_file or "")
        if files.size(path) is None:
            raise ShardmillError(f"--table_file is {path}, which is no file. Check the path.")
        try:
            table = read_table(path, path, os.path.basename(path), encoding)
        except BadInput as fault:
            raise ShardmillError(f"{fault.detail}. Mend the table.") from None
        together = bool(self._selection and self._selection.aggregation == NO_AGGREGATION)
        questions = [
            Question(f"q0-0_{n}" if together else f"q{n}-0_0", text, n + 1)
            for n, text in enumerate(paths_of(options.question))
        ]
        groups = [questions] if together else [[question] for question in questions]
        return [Conversation("", table, own) for own in groups]

    def _run(
        self, conversations: Sequence[Conversation], styles: CellStyles | None = None
    ) -> Replies:
        spec, length, tokenizer = self.model.spec, self.length, with_empty_token(self.tokenizer)
        if tokenizer.vocab_size > spec.encoder.vocab_size:
            raise ShardmillError(f"The model's vocabulary has no {EMPTY}. Use TAPAS's own.")
        options = ConversionOptions(
            spec.objective or SQA,
            length,
            drop_rows=True,
            training=False,
            styles=styles or CellStyles(corrects=True),
        )
        converted = convert(conversations, options, tokenizer)
        examples = QuestionExamples(converted.arrays, length, tokenizer)
        entries = itertools.accumulate(converted.entries(), with_inherited_keys)
        schema = question_schema(length, training=False)
        return pair_with_outputs(entries, self.runner.run_examples(examples, schema))


def _table(given: Any) -> Table:
    if isinstance(given, Mapping) and all(isinstance(own, list | tuple) for own in given.values()):
        if len(set(map(len, given.values()))) > 1:
            raise BadInput("", "the columns of its table differ in length")
        given = [list(given), *zip(*given.values(), strict=True)]
    if not isinstance(given, list | tuple) or not all(isinstance(r, list | tuple) for r in given):
        raise BadInput("", f"its table must be {_TABLE_FORMS}")
    if len(given) < 2:
        raise BadInput("", f"its table has no rows; give {_TABLE_FORMS}")
    header, *rows = ([_cell(cell) for cell in row] for row in given)
    return regular_table("", header, rows, name="its table")


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple | Mapping):
        raise BadInput("", f"the cell {quoted(str(value))} must be text or a number")
    return require_text("table", "" if value is None else str(value))


def _write(
    job: PredictJob, selection: CellSelectionConfig | None, replies: Replies
) -> dict[str, int]:
    """TAPAS's scorers take a question without a row for one that was answered with no cells."""
    counts, config = collections.Counter[str](), job.config
    last = ["pred_aggr"] * (selection.aggregation != NO_AGGREGATION) if selection else ["pred_cls"]

    def rows(for_scorers: BinaryIO) -> Iterator[Prediction]:
        for_scorers.write(_tsv_row([*_COLUMNS, *last]))
        for entry, reply in replies:
            if reply and not math.isfinite(reply.loss):
                raise ShardmillError(NOT_FINITE)
            if reply:
                found = _ID.fullmatch(entry["id"])
                parts = found.groups() if found else (entry["id"], 0, 0)
                chosen = reply.aggregation if selection else reply.label
                names = map(as_text_cell, map(str, (entry["id"], *parts)))
                for_scorers.write(
                    _tsv_row([*names, list(map(str, reply.cells)), *[chosen] * len(last)])
                )
            counts.update(
                questions=1, answered=int(bool(reply)), partial=int(entry["rows_left_out"] > 0)
            )
            yield dict(_described(entry, reply))

    if config.kept_columns or (config.has_inline_input and config.output_format != "jsonl"):
        raise ShardmillError(
            "A table's predictions have each question's id and text, and those for --question are "
            "JSON Lines. Leave out --id_column and --keep_columns, and with that --output_format."
        )
    job.require_free(names := (job.file_name(), FOR_SCORERS))
    with job.writing(names) as (answers, for_scorers):
        write_predictions(rows(for_scorers), answers, config.output_format, {})
    questions, answered = counts["questions"], counts["answered"]
    for count, what in (
        (questions - answered, "have no answer; see `error`"),
        (counts["partial"], "saw only their table's first rows; see `rows_left_out`"),
    ):
        if count:
            _log.warning("%s of the %s questions %s.", f"{count:,}", f"{questions:,}", what)
    return dict(zip(map(job.path, names), (questions, answered), strict=True))


def _described(entry: Entry, reply: TablePrediction | None) -> Iterator[tuple[str, Any]]:
    if "file" in entry:
        yield from (("file", entry["file"]), ("line", entry["line"]))
    yield from (("id", entry["id"]), ("question", entry["question"]))
    yield from prediction_fields(entry, reply)
    if true := entry["answer"]:
        is_statement = true["label"] is not None and not true["denotation"]
        yield (
            ("true_label", LABELS[true["label"]])
            if is_statement
            else ("true_answer", true["denotation"])
        )


def _tsv_row(cells: Sequence[Any]) -> bytes:
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerow(cells)
    return text.getvalue().encode(errors="replace")
