"""Divides tokenized stories into parts, and describes them for the manifest."""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from shardmill.compiling import Ints
from shardmill.config.headlines import HeadlinesConfig
from shardmill.dataset.array_store import StoredArrays
from shardmill.dataset.ledger import Receipts
from shardmill.dataset.manifest import Description
from shardmill.dataset.shards import Part
from shardmill.dataset.tally import Tally
from shardmill.features.headlines import HeadlineExamples, Shape
from shardmill.features.schema import JoinedExamples
from shardmill.pipelines.build import Build
from shardmill.pipelines.writing import Plan, count_parts, require_usable, share_of
from shardmill.tokenization.batches import bounds_of

NO_ARTICLE, UNMATCHED, LEAK = "no_article", "unmatched_url", "headline_in_article"


def shape_of(config: HeadlinesConfig) -> Shape:
    return Shape(config.len_title, config.len_passage, config.max_num_articles)


@dataclasses.dataclass(frozen=True)
class _Chunks:
    """A split's chunks, with the numbers of each one's first example and first input."""

    units: list[int]
    examples: Ints
    inputs: Ints


@dataclasses.dataclass(frozen=True)
class _HeadlinesPlan(Plan):
    build: Build[HeadlinesConfig]
    chunks: dict[str, _Chunks]
    crawled: Tally | None

    def examples(self, part: Part) -> JoinedExamples:
        build, chunks = self.build, self.chunks[part.split]
        shares = dict(share_of(part, chunks.examples))

        def of_chunk(chunk: int) -> HeadlineExamples:
            arrays = StoredArrays(build.folder, chunks.units[chunk]).under("")
            ids, shape = arrays["numbers"] + chunks.inputs[chunk], shape_of(build.config)
            return HeadlineExamples(arrays, ids, shares[chunk], shape, build.tokenizer)

        return JoinedExamples(list(shares), list(map(len, shares.values())), of_chunk)

    def describe(self, tallies: Mapping[str, Tally]) -> Description:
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
        return Description(header, stats, list(self._warnings(tallies)), facts)

    def _warnings(self, tallies: Mapping[str, Tally]) -> Iterator[str]:
        if self.crawled and (dropped := self.crawled.dropped).notes:
            yield (
                f"{dropped.counts.total():,} of the {self.crawled.counts['inputs_read']:,} crawled "
                f"files were not used. The first is {dropped.notes[0].place}: "
                f"{dropped.notes[0].detail}."
            )
        for split, tally in tallies.items():
            if count := tally.repaired.counts[UNMATCHED]:
                yield (
                    f"{count:,} of the {split} URLs have no crawled article. The first is at "
                    f"{tally.repaired.first(UNMATCHED).place}."
                )


def plan_headlines(build: Build[HeadlinesConfig], receipts: Receipts) -> Plan:
    inputs, crawled = {split: Tally() for split in build.config.files_by_split()}, None
    rows: dict[str, list[tuple[int, int, int]]] = {split: [] for split in inputs}
    for receipt in receipts:
        split, tally = receipt.result["split"], receipt.result["tally"]
        inputs[split].add_json(tally, {})
        counts = tally["counts"]
        rows[split].append((receipt.unit, counts["inputs_used"], counts["inputs_read"]))
        if receipt.result["crawled"]:
            crawled = Tally.from_json(receipt.result["crawled"])
    require_usable(build, inputs, [NO_ARTICLE])
    parts, chunks = {}, {}
    for split in inputs:
        units, examples, read = np.array(rows[split], np.int64).T
        chunks[split] = _Chunks(units.tolist(), bounds_of(examples), bounds_of(read))
        parts[split] = count_parts(int(examples.sum()) * build.config.max_seq_length)
    schemas = dict.fromkeys(inputs, shape_of(build.config).schema())
    return _HeadlinesPlan(schemas, inputs, parts, build, chunks, crawled)
