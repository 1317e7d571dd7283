"""`prepare_pairs`: queries with their positives and hard negatives, in their input order."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardmill.builds.array_store import store_arrays
from shardmill.builds.ledger import Attempt, Receipts, Stage
from shardmill.builds.manifest import TaskMetadata, overlap_warnings, repair_warnings
from shardmill.config.prepare import RunOptions
from shardmill.dataset.manifest import Manifest
from shardmill.errors import explaining_os_errors
from shardmill.features.schema import Schema
from shardmill.features.sequence_groups import SequenceGroups, token_counts
from shardmill.features.text_pairs import TextPairs
from shardmill.pipelines.build import Build
from shardmill.pipelines.driver import run_build
from shardmill.pipelines.plan.checks import require_usable
from shardmill.pipelines.plan.overlap import EXAMPLE_DIGESTS, overlap_stats
from shardmill.pipelines.plan.stored_chunks import ChunksPlan, gather_chunks, parts_for, widest
from shardmill.pipelines.prepare import ReadStage, inputs_of
from shardmill.pipelines.read.chunk_locations import ChunkLocation
from shardmill.pipelines.read.chunks import PrepareChunks, log_formats, tally_of
from shardmill.readers.chunks import Inputs
from shardmill.tasks.pairs.config import MAX_NEGATIVES, PairsConfig
from shardmill.tasks.pairs.prompts import prompts_of
from shardmill.tasks.pairs.reader import NOT_POSITIVE, REPEATED, Pair, PairFile
from shardmill.tasks.pairs.records import TEXT_HASHES, pair_schema
from shardmill.tokenization.batches import Texts, offsets_from_lengths

TOKENIZE = Stage("tokenize", "Tokenizing", "pairs")
_REPAIRS = {REPEATED: "rows had their positive among their negatives, from which it was removed"}
_COUNTS = ("negatives", "negatives_left_out")


class PreparePairs(PrepareChunks[PairsConfig]):
    """Builds the dataset that `config` describes, and outputs a collection of one manifest.

    An input is a query with one positive, and becomes one example.
    """

    _command = "prepare_pairs"

    @explaining_os_errors()
    def __init__(self, config: PairsConfig) -> None:
        sources = [
            PairFile.open(file, config) for file in inputs_of(config, config.files_by_split())
        ]
        log_formats(sources)
        usual = prompts_of(config.tokenizer)
        resolved = {
            "query_prompt": config.query_prompt or usual["query"] or None,
            "document_prompt": config.document_prompt or usual["document"] or None,
        }
        super().__init__(
            config, sources, config.splits, resolved, ReadStage(TOKENIZE, _tokenize, _plan)
        )

    @staticmethod
    def _split_keys(parsed: Inputs[Pair]) -> tuple[list[str], None]:
        return [pair.query for pair in parsed.inputs], None


def prepare_pairs(config: PairsConfig, options: RunOptions | None = None) -> Manifest:
    """Turns pairs of texts into shards, and returns the contents of `meta_data.json`."""
    return run_build(PreparePairs(config), options)


def _prompts(build: Build[PairsConfig]) -> dict[str, str]:
    return {role: build.settings[f"{role}_prompt"] or "" for role in ("query", "document")}


def _tokenize(
    build: Build[PairsConfig], attempt: Attempt, chunk: ChunkLocation[Inputs[Pair]]
) -> dict[str, Any]:
    file, read, prompts = chunk.source.file, chunk.read(build.folder), _prompts(build)
    most = build.config.max_negatives if file.split == "train" else MAX_NEGATIVES
    texts = []
    for pair in read.inputs:
        documents = (pair.positive, *pair.negatives[:most])
        texts += [prompts["query"] + pair.query, *(prompts["document"] + one for one in documents)]
    pairs, words = TextPairs.tokenize(
        Texts.of(texts), None, build.tokenizer, build.config.max_seq_length
    )
    given = np.array([len(pair.negatives) for pair in read.inputs], np.int64)
    sizes = 2 + np.minimum(given, most)
    queries = pairs.digests[offsets_from_lengths(sizes)[:-1]]
    store_arrays(attempt, vars(pairs) | {"texts": sizes, EXAMPLE_DIGESTS: queries})
    attempt.amount, kept = len(sizes) + len(read.dropped), (sizes - 2).sum()
    tally = tally_of(file, read.dropped, read.repaired)
    tally.count(inputs_read=attempt.amount, inputs_used=len(sizes), **words, **token_counts(pairs))
    tally.count(negatives=kept, negatives_left_out=given.sum() - kept)
    sequences = int(sizes.max(initial=0))
    return {
        "split": file.split,
        "examples": len(sizes),
        "sequences": sequences,
        "tally": tally.to_json(),
    }


def _plan(build: Build[PairsConfig], receipts: Receipts) -> ChunksPlan:
    inputs, _, chunks = gather_chunks(build, receipts, "inputs_used")
    require_usable(build, inputs, ["repeated_header", NOT_POSITIVE])
    config, stats = build.config, overlap_stats(chunks)
    schemas = {
        split: pair_schema(widest(receipts, split), config.max_seq_length) for split in inputs
    }

    def warnings() -> Iterator[str]:
        if "train" in inputs and (count := inputs["train"].counts["negatives_left_out"]):
            yield (
                f"{count:,} of the training queries' hard negatives are left out, since "
                f"--max_negatives is {config.max_negatives}. Each one more makes an update slower."
            )
        for split, tally in inputs.items():
            yield from repair_warnings(split, tally, _REPAIRS)
            yield from overlap_warnings(split, stats[split], tally.counts["inputs_used"])

    description = TaskMetadata(
        {"task": "pairs", "format_version": 2, "prompts": _prompts(build)},
        {s: {name: own.counts[name] for name in _COUNTS} | stats[s] for s, own in inputs.items()},
        list(warnings()),
    )
    open_chunk = functools.partial(_open_chunk, build)
    return ChunksPlan(schemas, inputs, parts_for(chunks, schemas), chunks, open_chunk, description)


def _open_chunk(
    build: Build[PairsConfig],
    schema: Schema,
    arrays: Mapping[str, NDArray[Any]],
    first: int,
    rows: range,
) -> SequenceGroups:
    pairs, sizes = TextPairs.among(arrays), arrays["texts"]
    ids, hashes = {"example_id": first + np.arange(len(sizes))}, 1 + pairs.digests % (2**31 - 1)
    return SequenceGroups(
        pairs, sizes, rows, schema[0].shape, build.tokenizer, ids, {TEXT_HASHES: hashes}
    )
