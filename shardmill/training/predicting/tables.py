"""Answers about tables: for a split, for raw files of questions, or about one CSV file."""

import csv
import io
import json
import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shardmill import files
from shardmill.dataset.reading import Split
from shardmill.errors import Fault, ShardmillError
from shardmill.features.tables.inputs import Conversation, Question
from shardmill.readers.tables.opening import open_questions
from shardmill.readers.tables.table_files import read_table
from shardmill.training.answers.table_scores import Entry, Reply, described, replies_to
from shardmill.training.failures import NOT_FINITE
from shardmill.training.model.selection import NO_AGGREGATION
from shardmill.training.models import require_decodable
from shardmill.training.predicting.job import Job
from shardmill.training.predicting.lines import PREDICTIONS
from shardmill.training.tasks.tables import TableTask

_log = logging.getLogger(__name__)

FOR_SCORERS = "predictions.tsv"
_ID = re.compile(r"(.*)-([^-]*)_(\d+)", re.DOTALL)
_COLUMNS = ("question_id", "id", "annotator", "position", "answer_coordinates")

Replies = Iterable[tuple[Entry, Reply | None]]


def for_split(job: Job, task: TableTask, split: Split) -> dict[str, int]:
    require_decodable(task, split)
    return _write(job, task, replies_to(split.inputs(), job.inference.run(split)))


def for_files(job: Job, task: TableTask) -> dict[str, int]:
    sources = [open_questions(file, None) for file in job.raw_files()]
    replies = (
        ({"file": source.file.name, **entry}, reply)
        for source in sources
        for chunk in source.chunks()
        for entry, reply in job.asker(task.spec).tables(task, source.parse(chunk.data, chunk.line))
    )
    return _write(job, task, replies)


def for_table(job: Job, task: TableTask) -> dict[str, int]:
    """To a model that does not aggregate, such as SQA's, the questions are one conversation."""
    path = files.locate(job.config.table_file or "")
    if files.size(path) is None:
        raise ShardmillError(f"--table_file is {path}, which is no file. Check the path.")
    try:
        table = read_table(path, path, os.path.basename(path))
    except Fault as fault:
        raise ShardmillError(f"{fault.detail}. Mend the table.") from None
    texts, selection = job.config.question or (), task.spec.selection
    together = bool(selection and selection.aggregation == NO_AGGREGATION)
    asked = [
        Question(f"q0-0_{n}" if together else f"q{n}-0_0", text, n + 1)
        for n, text in enumerate([texts] if isinstance(texts, str) else texts)
    ]
    groups = [asked] if together else [[question] for question in asked]
    conversations = [Conversation("", table, own) for own in groups]
    return _write(job, task, job.asker(task.spec).tables(task, conversations))


def _write(job: Job, task: TableTask, replies: Replies) -> dict[str, int]:
    """TAPAS's scorers take a question without a row for one that was answered with no cells."""
    selection, questions, answered, partial = task.spec.selection, 0, 0, 0
    last = ["pred_aggr"] * (selection.aggregation != NO_AGGREGATION) if selection else ["pred_cls"]
    job.require_free((PREDICTIONS, FOR_SCORERS))
    with job.writing((PREDICTIONS, FOR_SCORERS)) as (answers, for_scorers):
        for_scorers.write(_tsv_row([*_COLUMNS, *last]))
        for entry, reply in replies:
            if reply and not math.isfinite(reply.loss):
                raise ShardmillError(NOT_FINITE)
            answers.write(f"{json.dumps(dict(_described(entry, reply)))}\n".encode())
            if reply:
                found = _ID.fullmatch(entry["id"])
                parts = found.groups() if found else (entry["id"], 0, 0)
                chosen = reply.aggregation if selection else reply.label
                row = [entry["id"], *parts, list(map(str, reply.cells)), *[chosen] * len(last)]
                for_scorers.write(_tsv_row(row))
            questions, answered = questions + 1, answered + bool(reply)
            partial += entry["rows_left_out"] > 0
    for count, what in (
        (questions - answered, "have no answer; see `error`"),
        (partial, "saw only their table's first rows; see `rows_left_out`"),
    ):
        if count:
            _log.warning("%s of the %s questions %s.", f"{count:,}", f"{questions:,}", what)
    return {job.path(PREDICTIONS): questions, job.path(FOR_SCORERS): answered}


def _described(entry: Entry, reply: Reply | None) -> Iterator[tuple[str, Any]]:
    if "file" in entry:
        yield from (("file", entry["file"]), ("line", entry["line"]))
    yield from (("id", entry["id"]), ("question", entry["question"]))
    yield from described(entry, reply)


def _tsv_row(cells: Sequence[Any]) -> bytes:
    csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n").writerow(cells)
    return text.getvalue().encode(errors="replace")
