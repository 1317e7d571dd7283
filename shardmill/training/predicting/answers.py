"""A reader's answer files, for a split or for raw files of questions."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import ShardmillError
from shardmill.readers.object_files import ObjectFile
from shardmill.training.answers.spans import Entry, Window, by_question, is_finite
from shardmill.training.failures import NOT_FINITE
from shardmill.training.models import require_decodable
from shardmill.training.predicting.job import Job
from shardmill.training.tasks.answering import Answering, Asked

_log = logging.getLogger(__name__)


def for_split(job: Job, task: Answering, dataset: Dataset, split: Split) -> dict[str, int]:
    require_decodable(task, split)
    negatives = dataset.manifest.get("version_2_with_negative")
    asked = by_question(job.inference.run(split), split.inputs())
    return _write(job, task, asked, negatives if negatives or split.labelled else None)


def for_files(job: Job, task: Answering) -> dict[str, int]:
    sources = [task.open_file(file) for file in job.raw_files()]
    asked = (one for source in sources for one in _of_file(job, task, source))
    return _write(job, task, asked, None)


def _of_file(
    job: Job, task: Answering, source: ObjectFile[Any]
) -> Iterator[tuple[Entry, Sequence[Window]]]:
    asker, unread, asked = job.asker(task.spec), [], 0
    for chunk in source.chunks():
        read = source.parse(chunk.data, chunk.line)
        unread += read.dropped
        asked += len(read.inputs)
        yield from asker.questions(task, read.inputs)
    if unread and not asked:
        raise ShardmillError(
            f"{source.file.path} has no readable question. At line {unread[0].line}, "
            f"{unread[0].detail}."
        )
    if unread:
        _log.warning(
            f"{len(unread):,} of the inputs in {source.file.name} could not be read, and have no "
            f"answer. The first is at line {unread[0].line}: {unread[0].detail}."
        )


def _write(job: Job, task: Answering, asked: Asked, negatives: bool | None) -> dict[str, int]:
    def finite() -> Iterator[tuple[Entry, Sequence[Window]]]:
        for entry, windows in asked:
            if not is_finite(windows):
                raise ShardmillError(NOT_FINITE)
            yield entry, windows

    job.require_free(task.answer_files)
    with job.writing(task.answer_files) as streams:
        count = task.write_answers(finite(), streams, negatives)
    return dict.fromkeys(map(job.path, task.answer_files), count)
