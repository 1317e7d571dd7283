"""Divides tokenized stories into parts, and describes them for the manifest."""

import dataclasses
from collections.abc import Iterator, Mapping

from shardmill.builds.ledger import Receipts
from shardmill.builds.manifest import TaskMetadata
from shardmill.builds.shard_writer import Part
from shardmill.builds.tally import Tally
from shardmill.errors import conjugate
from shardmill.features.schema import JoinedExamples
from shardmill.pipelines.build import Build
from shardmill.pipelines.plan import overlap
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.parts import WritePlan
from shardmill.pipelines.plan.stored_chunks import SplitChunks, gather_chunks
from shardmill.tasks.headlines.config import HeadlinesConfig
from shardmill.tasks.headlines.crawled_articles import crawled_tally
from shardmill.tasks.headlines.examples import HeadlineExamples, StoryShape

NO_ARTICLE, UNMATCHED, LEAK = "no_article", "unmatched_url", "headline_in_article"


def shape_of(config: HeadlinesConfig) -> StoryShape:
    return StoryShape(config.len_title, config.len_passage, config.max_num_articles)


@dataclasses.dataclass(frozen=True)
class _HeadlinesPlan(WritePlan):
    build: Build[HeadlinesConfig]
    chunks: dict[str, SplitChunks]
    crawled: Tally | None

    def examples(self, part: Part) -> JoinedExamples:
        build, chunks = self.build, self.chunks[part.split]

        def open_share(chunk: int, share: range) -> HeadlineExamples:
            arrays = chunks.stored[chunk].under("")
            ids, shape = arrays["numbers"] + chunks.inputs[chunk], shape_of(build.config)
            return HeadlineExamples(arrays, ids, share, shape, build.tokenizer)

        return chunks.of(part, open_share)

    def describe(self, tallies: Mapping[str, Tally]) -> TaskMetadata:
        header = {"task": "headlines", **vars(shape_of(self.build.config))}
        stats = {
            split: {name: tally.counts[name] for name in ("articles", "articles_left_out")}
            for split, tally in tallies.items()
        }
        facts = {
            split: {"labelled": tally.counts["headlines"] == tally.counts["inputs_used"]}
            for split, tally in tallies.items()
        }
        if crawled := self.crawled:
            header["crawled_articles"] = {
                **{name: crawled.counts[name] for name in ("inputs_read", "inputs_used")},
                "dropped": dict(sorted(crawled.dropped.counts.items())),
            }
        return TaskMetadata(header, stats, list(self._warnings(tallies)), facts)

    def _warnings(self, tallies: Mapping[str, Tally]) -> Iterator[str]:
        if self.crawled and (dropped := self.crawled.dropped).counts:
            reasons = ", ".join(f"{n:,} {reason}" for reason, n in sorted(dropped.counts.items()))
            first = "".join(f" See {note.place}: {note.detail}." for note in dropped.notes[:1])
            count, read = dropped.counts.total(), self.crawled.counts["inputs_read"]
            yield (
                f"{count:,} of the {read:,} crawled files {conjugate(count, 'were')} not used "
                f"({reasons}).{first}"
            )
        for split, tally in tallies.items():
            if count := tally.repaired.counts[UNMATCHED]:
                yield (
                    f"{count:,} of the {split} URLs {conjugate(count, 'have')} no crawled article. "
                    f"The first is at {tally.repaired.first(UNMATCHED).place}."
                )
        yield from overlap.shared_inputs_warnings({n: one.stored for n, one in self.chunks.items()})


def plan_headlines(build: Build[HeadlinesConfig], receipts: Receipts) -> WritePlan:
    inputs, parts, chunks = gather_chunks(build, receipts, "inputs_read")
    require_usable(build, inputs, [NO_ARTICLE])
    crawled = crawled_tally(build.folder) if build.config.crawled_articles else None
    schemas = dict.fromkeys(inputs, shape_of(build.config).schema())
    return _HeadlinesPlan(schemas, inputs, parts, build, chunks, crawled)
