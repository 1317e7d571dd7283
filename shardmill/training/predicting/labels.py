"""A prediction for each example of a split, or for each row of raw files."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from shardmill.dataset.reading import Dataset, Split
from shardmill.readers.columns import A, B
from shardmill.readers.rows import RowFile
from shardmill.training.predicting import raw_rows, submission
from shardmill.training.predicting.job import Job
from shardmill.training.predicting.lines import PREDICTIONS, in_line_order, json_line, write_rows
from shardmill.training.tasks.base import Labelling, Outputs


def for_splits(job: Job, task: Labelling, dataset: Dataset, splits: list[Split]) -> dict[str, int]:
    names = {
        split.name: [
            PREDICTIONS if len(splits) == 1 else f"predictions_{split.name}.jsonl",
            *filter(None, [submission.submission_name(dataset.manifest, split.name)]),
        ]
        for split in splits
    }
    job.require_free(name for of_split in names.values() for name in of_split)
    for split in splits:
        with job.writing(names[split.name]) as (ours, *glue):
            for stream in glue:
                line = submission.submission_lines(dataset.manifest, task.spec)
                stream.write(submission.HEADER.encode())
            for made in _predictions(job, task, job.inference.run(split)):
                ours.write(json_line(made))
                for stream in glue:
                    stream.write(line(made).encode())
    return {job.path(name): split.examples for split in splits for name in names[split.name]}


def for_files(job: Job, task: Labelling) -> dict[str, int]:
    """A row that cannot be read gets a line too, with its `error`."""
    job.require_free([PREDICTIONS])
    sources = raw_rows.open_files(job.raw_files(), job.config, task.spec)
    return write_rows(job, (made for source in sources for made in _of_file(job, task, source)))


def _of_file(job: Job, task: Labelling, source: RowFile) -> Iterator[dict[str, Any]]:
    asker = job.asker(task.spec)
    source = dataclasses.replace(source, **source.survey())
    for chunk in source.chunks():
        rows = source.parse(chunk.data, chunk.line)
        made = asker.texts(task, rows.columns[A], rows.columns.get(B))
        by_line = zip(rows.lines.tolist(), made, strict=True)
        yield from in_line_order(source.file.name, by_line, rows.dropped)


def _predictions(job: Job, task: Labelling, batches: Iterable[Outputs]) -> Iterator[dict[str, Any]]:
    for outputs in batches:
        yield from task.predictions(outputs, job.tokenizer)
