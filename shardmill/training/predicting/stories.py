"""A headline for each story in raw files."""

from collections.abc import Iterator
from typing import Any

from shardmill.features.headlines import Story
from shardmill.readers.stories import StoryFile
from shardmill.training.predicting.job import Job
from shardmill.training.predicting.lines import PREDICTIONS, in_line_order, write_rows
from shardmill.training.tasks.headlines import Headlines


def for_files(job: Job, task: Headlines) -> dict[str, int]:
    job.require_free([PREDICTIONS])
    sources = [StoryFile.open(file) for file in job.raw_files()]
    return write_rows(job, (made for source in sources for made in _of_file(job, task, source)))


def _of_file(job: Job, task: Headlines, source: StoryFile) -> Iterator[dict[str, Any]]:
    asker = job.asker(task.spec)
    for chunk in source.chunks():
        read = source.parse(chunk.data, chunk.line)
        stories = [story.without_leaks() for story in read.inputs]
        made = asker.stories(task, [story for story in stories if story.articles])
        by_line = [(s.line, next(made) if s.articles else _without_text(s)) for s in stories]
        yield from in_line_order(source.file.name, by_line, read.dropped)


def _without_text(story: Story) -> dict[str, Any]:
    way = "; join its URLs with prepare_headlines" * bool(story.urls)
    return {"error": f"no_article: it has no text{way}"}
