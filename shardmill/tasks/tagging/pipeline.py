"""`prepare_tagging`: windows of tagged sentences, in their input order."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.manifest import TaskMetadata, overlap_warnings, repair_warnings
from shardmill.builds.tally import Tally
from shardmill.config.prepare import RunOptions
from shardmill.config.settings import items_of
from shardmill.dataset.manifest import Manifest
from shardmill.errors import BadInput, ShardmillError, explaining_os_errors, quoted, quoted_list
from shardmill.features.labels import MAX_LABEL_CHARS, spelling_warnings
from shardmill.features.schema import Schema
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.overlap import EXAMPLE_DIGESTS, overlap_stats
from shardmill.pipelines.plan.stored_chunks import ChunksPlan, gather_chunks
from shardmill.pipelines.prepare import ReadStage, inputs_of
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import PrepareChunks, log_formats, tally_of
from shardmill.readers.chunks import Inputs, LineIssue
from shardmill.rng import key_for
from shardmill.tasks.tagging import tags
from shardmill.tasks.tagging.config import MAX_TAGS, TaggingConfig
from shardmill.tasks.tagging.examples import TaggingExamples, Windows, tagging_schema
from shardmill.tasks.tagging.reader import REJECTED, open_sentences
from shardmill.tasks.tagging.sentences import Sentence
from shardmill.tasks.tagging.spans import OVERLAPPING
from shardmill.tasks.tagging.tokens import TaggedTokens
from shardmill.tokenization.batches import as_array

TOKENIZE = Stage("tokenize", "Tokenizing", "sentences")
UNOPENED, CUT, NO_TOKEN = "inside_without_begin", "span_cuts_token", "word_without_token"
_REPAIRS = {OVERLAPPING: "spans overlapped an earlier one, and {were} left out"}
_TAG = "tag "  # The prefix of a tag's count in a tally.


class PrepareTagging(PrepareChunks[TaggingConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a sentence, and an example is a window of it.
    """

    _command = "prepare_tagging"

    @explaining_os_errors()
    def __init__(self, config: TaggingConfig) -> None:
        sources = [
            open_sentences(file, config.token_column, config.tag_column, file.split != "test")
            for file in inputs_of(config, config.files_by_split())
        ]
        log_formats(sources)
        super().__init__(config, sources, config.splits, {}, ReadStage(TOKENIZE, _tokenize, _plan))

    @staticmethod
    def _split_keys(parsed: Inputs[Sentence]) -> tuple[list[str], list[str]]:
        """A sentence counts for the type of its first entity."""
        types = (
            filter(None, (tags.parse_tag(tag)[1] for tag in one.tags or ()))
            for one in parsed.inputs
        )
        return [one.text for one in parsed.inputs], [next(own, "") for own in types]


def prepare_tagging(config: TaggingConfig, options: RunOptions | None = None) -> Manifest:
    """Turns tagged sentences into shards, and returns the contents of `meta_data.json`."""
    return run_build(PrepareTagging(config), options)


def _tokenize(
    build: Build[TaggingConfig], attempt: Attempt, chunk: ChunkLocation[Inputs[Sentence]]
) -> dict[str, Any]:
    config, file, read = build.config, chunk.source.file, chunk.read(build.folder)
    kept, dropped, repaired = [], list(read.dropped), list(read.repaired)
    for sentence in read.inputs:
        try:
            own, unopened = _checked_tags(sentence, config, file.split)
        except BadInput as fault:
            dropped.append(LineIssue(fault.reason, sentence.line, fault.detail))
            continue
        kept.append(msgspec.structs.replace(sentence, tags=own))
        repaired += [LineIssue(UNOPENED, sentence.line)] * unopened
    tokens, names, cut, lacking = TaggedTokens.of(kept, build.tokenizer)
    for reason, places in ((CUT, cut), (NO_TOKEN, lacking)):
        repaired += [LineIssue(reason, kept[place].line) for place in places.tolist()]
    digests = np.array([key_for(0, ascii(one.text)) for one in kept], np.int64)
    others: dict[str, Any] = {
        "names": as_array(json.dumps(names).encode()),
        EXAMPLE_DIGESTS: digests,
    }
    store_arrays(attempt, vars(tokens) | others)

    attempt.amount = len(kept) + len(dropped)
    tally = tally_of(file, sorted(dropped, key=lambda issue: issue.line), repaired)
    tally.count(
        inputs_read=attempt.amount,
        inputs_used=len(kept),
        input_tokens=len(tokens.ids),
        unknown_tokens=np.count_nonzero(tokens.ids == build.tokenizer.unk_id),
        unlabelled=sum(one.tags is None for one in kept),
        entities=sum(len(tags.entities_in(one.tags or ())) for one in kept),
    )
    counts = np.bincount(tokens.tags[tokens.words], minlength=len(names)).tolist()
    tally.count(**{_TAG + name: count for name, count in zip(names, counts, strict=True)})
    if len(names) > MAX_TAGS:
        raise _too_many_tags(names[1:], file.path)
    windows = Windows.cut(tokens.bounds, config.max_seq_length, config.stride, build.template)
    return {"split": file.split, "examples": len(windows.starts), "tally": tally.to_json()}


def _checked_tags(
    sentence: Sentence, config: TaggingConfig, split: str
) -> tuple[list[str] | None, int]:
    """Returns a sentence's tags in IOB2, and the number of its entities that had no B-."""
    if split == "train" and not (sentence.text.strip() or sentence.spans):
        raise BadInput("empty_text", "it has no words")
    if sentence.tags is None or (sentence.tags and set(sentence.tags) <= {"_", "-1", "?"}):
        if split != "test":
            raise BadInput("missing_label", "it has no tags")
        return None, 0
    if any(len(tag) > MAX_LABEL_CHARS for tag in sentence.tags):
        raise BadInput("bad_label", f"one of its tags is over {MAX_LABEL_CHARS} characters")
    by_number, known = _given_tags(given := tuple(items_of(config.labels)))
    own = [by_number.get(tag, tag) for tag in sentence.tags]
    own, unopened = tags.as_iob2(
        [tags.merged(tag, given) for tag in own] if config.merge_labels else own
    )
    if given and (unknown := next((tag for tag in own if tag not in known), None)):
        raise BadInput(
            "unknown_label", f"its tag {quoted(unknown)} is not among {quoted_list(given)}"
        )
    return own, unopened


@functools.lru_cache(1)
def _given_tags(given: tuple[str, ...]) -> tuple[dict[str, str], set[str]]:
    numbered = {} if any(map(str.isdigit, given)) else {str(n): tag for n, tag in enumerate(given)}
    return numbered, set(tags.label_map(given))


def _too_many_tags(names: Sequence[str], where: str) -> ShardmillError:
    return ShardmillError(
        f"{where} has over {MAX_TAGS:,} different tags, such as {quoted_list(names, 3)}. "
        "Check --tag_column."
    )


def _plan(build: Build[TaggingConfig], receipts: Receipts) -> ChunksPlan:
    inputs, parts, chunks = gather_chunks(build, receipts, "inputs_used")
    require_usable(build, inputs, ["empty_text", "repeated_header", REJECTED])
    config, stats = build.config, overlap_stats(chunks)
    labelled = {split: tally for split, tally in inputs.items() if not tally.counts["unlabelled"]}
    counts = Tally.sum(labelled.values()).counts
    found = [
        key.removeprefix(_TAG) for key, count in counts.items() if key.startswith(_TAG) and count
    ]
    labels = tags.label_map(items_of(config.labels)) or tags.in_order(found) or (tags.OUTSIDE,)
    if len(labels) > MAX_TAGS:
        raise _too_many_tags(labels, "The input")
    for split, tally in labelled.items():
        stats[split]["label_counts"] = {label: tally.counts[_TAG + label] for label in labels}
        stats[split] |= {"entities": tally.counts["entities"]} if tags.OUTSIDE in labels else {}
    header = {"task": "tagging", "format_version": 2, "num_texts": 1, "num_labels": len(labels)}
    description = TaskMetadata(
        header | {"labels": list(labels)},
        stats,
        list(_warnings(inputs, stats)),
        {split: {"labelled": split in labelled} for split in inputs},
    )
    schemas = dict.fromkeys(inputs, tagging_schema(config.max_seq_length))
    return ChunksPlan(
        schemas, inputs, parts, chunks, functools.partial(_open_chunk, build, labels), description
    )


def _warnings(inputs: Mapping[str, Tally], stats: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    counts = stats.get("train", {}).get("label_counts", {})
    opening = {tag: count for tag, count in counts.items() if not tag.startswith("I-")}
    if absent := [tag for tag, count in opening.items() if not count and tag != tags.OUTSIDE]:
        yield f"No training word has the tag {quoted_list(absent)}."
    if counts and all(map(str.isdigit, counts)):
        yield "The tags are numbers, so they show no entities. Pass their names as --labels."
    if len(counts) == 1:
        yield f"Every training word has the tag {quoted_list(counts)}. Check --tag_column."
    if "0" in counts and tags.OUTSIDE in counts:
        yield "The tags have both the digit 0 and the letter O. To join them, pass --merge_labels."
    yield from spelling_warnings(opening)
    for split, tally in inputs.items():
        yield from repair_warnings(split, tally, _REPAIRS)
        yield from overlap_warnings(split, stats[split], tally.counts["inputs_used"])


def _open_chunk(
    build: Build[TaggingConfig],
    labels: Sequence[str],
    schema: Schema,
    arrays: Mapping[str, NDArray[Any]],
    first: int,
    rows: range,
) -> TaggingExamples:
    tokens = TaggedTokens(*(arrays[name] for name in TaggedTokens.__dataclass_fields__))
    places, length = {label: n for n, label in enumerate(labels)}, build.config.max_seq_length
    ids = np.array(
        [places.get(name, 0) for name in json.loads(arrays["names"].tobytes())], np.int64
    )
    windows = Windows.cut(tokens.bounds, length, build.config.stride, build.template)
    return TaggingExamples(tokens, windows, rows, length, build.template, ids, first)
