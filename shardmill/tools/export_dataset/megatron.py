"""Megatron's indexed dataset: all ids end to end in a `.bin`, and their bounds in an `.idx`.

It holds ids alone, without padding or masks. An example is a document, with a sequence for each
that its record has. The causal objective's documents are put together again.
"""

import math
import struct
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from shardmill import files
from shardmill.dataset.parsing import Columns
from shardmill.dataset.random_access import SplitRecords
from shardmill.dataset.reading import Dataset, Split
from shardmill.errors import counted
from shardmill.features.layout import sequence_suffixes
from shardmill.features.packing import LENGTHS
from shardmill.jit import Ints

_MAGIC, _VERSION = b"MMIDIDX\0\0", 1
_NARROW_BELOW = 65_500  # Megatron stores the ids of a smaller vocabulary in 16 bits.
_TYPE_CODES = {"<u2": 8, "<i4": 4}
_AT_ONCE = 1 << 20

Sequences = Iterator[tuple[Ints, Ints]]
"""Batches of ids end to end, each with its sequences' lengths."""


def write_split(dataset: Dataset, split: Split, folder: str) -> str:
    """Returns what was written, for the log. The lengths wait on disk for the index."""
    dtype = "<u2" if dataset.tokenizer.vocab_size < _NARROW_BELOW else "<i4"
    batches = SplitRecords(split).batches(max(1, _AT_ONCE // dataset.manifest["max_seq_length"]))
    is_causal = dataset.manifest.get("objective") == "causal"
    found = _documents(batches, dataset.tokenizer.eos_id) if is_causal else map(_examples, batches)
    prefix, tokens = files.join(folder, split.name), 0
    files.remove([f"{prefix}.idx"])
    with tempfile.TemporaryFile() as lengths:
        with files.publishing(f"{prefix}.bin") as stream:
            for ids, sizes in found:
                stream.write(ids.astype(dtype).tobytes())
                lengths.write(sizes.astype("<i4").tobytes())
                tokens += len(ids)
        masks = (split.features[f"input_mask{one}"] for one in sequence_suffixes(split.features))
        in_a_document = max(1, sum(math.prod(mask["shape"][:-1]) for mask in masks))
        with files.publishing(f"{prefix}.idx") as stream:
            documents = _write_index(stream, lengths, dtype, in_a_document)
    return f"{counted(documents, 'document')} with {counted(tokens, 'token')}"


def _examples(batch: Columns) -> tuple[Ints, Ints]:
    if "masked_lm_ids" in batch:
        rows, slots = batch["masked_lm_weights"].nonzero()
        positions = batch["masked_lm_positions"][rows, slots]
        batch["input_ids"][rows, positions] = batch["masked_lm_ids"][rows, slots]
    suffixes = sequence_suffixes(batch)
    ids, masks = ([batch[name + one] for one in suffixes] for name in ("input_ids", "input_mask"))
    sizes = np.stack([mask.sum(axis=-1) for mask in masks], axis=1)
    if LENGTHS[0] in batch:
        sizes = batch[LENGTHS[0]] + batch[LENGTHS[1]]
        sizes = sizes[sizes > 0]
    return np.hstack(ids)[np.hstack(masks) > 0], sizes.ravel()


def _documents(batches: Iterator[Columns], eos_id: int) -> Sequences:
    """A document goes on in its source's next record, so each source has one that is still open."""
    unfinished: dict[int, Ints] = {}
    for batch in batches:
        for source in np.unique(batch["source_id"]).tolist():
            own = (batch["source_id"] == source)[:, None] & (batch["input_mask"] > 0)
            ids = np.concatenate(
                [unfinished.get(source, np.empty(0, np.int64)), batch["input_ids"][own]]
            )
            ends = np.append(0, np.flatnonzero(ids == eos_id) + 1)
            unfinished[source] = ids[ends[-1] :]
            yield ids[: ends[-1]], np.diff(ends)
    yield from ((ids, np.array([len(ids)])) for ids in unfinished.values() if len(ids))


def _write_index(stream: BinaryIO, lengths: BinaryIO, dtype: str, in_a_document: int) -> int:
    """Returns the number of documents."""

    def blocks() -> Iterator[bytes]:
        lengths.seek(0)
        return iter(lambda: lengths.read(4 * _AT_ONCE), b"")

    count, offset = lengths.tell() // 4, 0
    documents = count // in_a_document
    stream.write(_MAGIC + struct.pack("<QBQQ", _VERSION, _TYPE_CODES[dtype], count, documents + 1))
    for block in blocks():
        stream.write(block)
    for block in blocks():
        sizes = np.frombuffer(block, "<i4").astype("<i8") * np.dtype(dtype).itemsize
        stream.write((offset + np.cumsum(sizes) - sizes).tobytes())
        offset += int(sizes.sum())
    for first in range(0, documents + 1, _AT_ONCE):
        numbers = np.arange(first, min(first + _AT_ONCE, documents + 1), dtype="<i8")
        stream.write((numbers * in_a_document).tobytes())
    return documents
