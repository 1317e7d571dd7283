"""`prepare_headlines`: joins stories with their articles, and writes them in their input order."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from shardmill import files
from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Stage
from shardmill.builds.tally import InputIssue, Tally
from shardmill.config.prepare import RunOptions
from shardmill.config.settings import Names
from shardmill.dataset.manifest import Manifest
from shardmill.errors import ShardmillError, explaining_os_errors
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.plan import overlap
from shardmill.pipelines.prepare import InputSample, ReadStage, inputs_of, require_folder
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import SCAN, PrepareChunks, tally_of
from shardmill.readers.chunks import Inputs
from shardmill.tasks.headlines.config import HeadlinesConfig
from shardmill.tasks.headlines.crawled_articles import (
    ARTICLES,
    COLLECT,
    CrawledArticles,
    collect_articles,
)
from shardmill.tasks.headlines.examples import Story, tokenize_stories
from shardmill.tasks.headlines.plan import LEAK, NO_ARTICLE, UNMATCHED, plan_headlines, shape_of
from shardmill.tasks.headlines.reader import StoryFile, url_key

TOKENIZE = Stage("tokenize", "Tokenizing", "stories")


class PrepareHeadlines(PrepareChunks[HeadlinesConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    Each story is one input, and becomes one example.
    """

    _command = "prepare_headlines"

    @explaining_os_errors()
    def __init__(self, config: HeadlinesConfig) -> None:
        patterns: dict[str, Names] = config.files_by_split()
        splits = config.splits
        if folder := config.crawled_articles:
            require_folder(config, "crawled_articles", folder)
            patterns[ARTICLES] = [files.join(folder, "**", "*.json")]
            self._listing_stages = (SCAN, COLLECT)
        inputs = inputs_of(config, patterns)
        sources = [StoryFile.open(file) for file in inputs if file.split != ARTICLES]
        crawled = [file for file in inputs if file.split == ARTICLES]
        resolved = {"max_seq_length": config.max_seq_length}
        reading = ReadStage(TOKENIZE, _tokenize_chunk, plan_headlines)
        super().__init__(config, sources, splits, resolved, reading, other_inputs=crawled)

    @staticmethod
    def _split_keys(parsed: Inputs[Story]) -> tuple[list[str], None]:
        return [" ".join([*story.articles, *story.urls]) for story in parsed.inputs], None

    def _context(self, units: Any) -> list[Any]:
        return [collect_articles(self._build, units)] if self._build.config.crawled_articles else []

    def _sample(self, scratch: Build[HeadlinesConfig]) -> InputSample:
        if scratch.config.crawled_articles:
            raise ShardmillError(
                "A sample of stories cannot be joined without reading every article. Leave "
                "--dry_run out."
            )
        return super()._sample(scratch)


def prepare_headlines(config: HeadlinesConfig, options: RunOptions | None = None) -> Manifest:
    """Turns stories into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareHeadlines(config), options)


def _tokenize_chunk(
    build: Build[HeadlinesConfig],
    attempt: Attempt,
    chunk: ChunkLocation[Inputs[Story]],
    crawled: CrawledArticles | None = None,
) -> dict[str, Any]:
    file, read = chunk.source.file, chunk.read(build.folder)
    tally = tally_of(file, read.dropped, read.repaired)
    if not crawled and (bare := next((story for story in read.inputs if story.urls), None)):
        raise ShardmillError(
            f"{file.path}, line {bare.line}: the story has only the URLs of its articles. Pass "
            "their folder as --crawled_articles."
        )
    stories = list(_with_articles(read.inputs, crawled, file.name, tally))
    kept = {n: own for n, own in enumerate(stories) if _usable(own, file, tally)}
    shape = shape_of(build.config)
    arrays, counts = tokenize_stories(list(kept.values()), shape, build.tokenizer)
    lines = [story.line for story in kept.values()]
    unread_before = np.searchsorted([issue.line for issue in read.dropped], lines)
    digests = overlap.digests_of("\n".join(story.articles) for story in kept.values())
    numbers = np.array(list(kept), np.int64) + unread_before
    store_arrays(attempt, arrays | {"numbers": numbers, overlap.EXAMPLE_DIGESTS: digests})

    sizes = np.array([len(story.articles) for story in kept.values()], np.int64)
    attempt.amount = len(read.inputs) + len(read.dropped)
    tally.count(
        inputs_read=attempt.amount,
        inputs_used=len(kept),
        headlines=sum(bool(story.headline) for story in kept.values()),
        articles=np.minimum(sizes, shape.max_num_articles).sum(),
        articles_left_out=np.maximum(0, sizes - shape.max_num_articles).sum(),
        **counts,
    )
    return {"split": file.split, "examples": len(kept), "tally": tally.to_json()}


def _with_articles(
    stories: Sequence[Story], crawled: CrawledArticles | None, name: str, tally: Tally
) -> Iterator[Story]:
    """Yields each story with its URLs' articles added, and its headline removed from them."""
    urls = list({url: None for story in stories for url in story.urls})
    texts = crawled.texts(urls) if crawled else {}
    for story in stories:
        for url in {url_key(url): url for url in story.urls if url not in texts}.values():
            tally.repaired.add(InputIssue(UNMATCHED, name, story.line, id=url))
        articles = [*story.articles, *{texts[url]: None for url in story.urls if url in texts}]
        whole = dataclasses.replace(story, articles=articles)
        if (clean := whole.without_leaks()) != whole:
            tally.repaired.add(InputIssue(LEAK, name, story.line))
        yield clean


def _usable(story: Story, file: files.InputFile, tally: Tally) -> bool:
    if not story.articles:
        why = "none of its URLs has an article" if story.urls else "it has no article with text"
        tally.dropped.add(
            InputIssue(NO_ARTICLE, file.name, story.line, why, next(iter(story.urls), None))
        )
    elif not story.headline and file.split != "test":
        why = "it has no 'headline', 'title' or 'label'"
        tally.dropped.add(InputIssue("no_headline", file.name, story.line, why))
    else:
        return True
    return False
