"""The first stage of pretraining: one slice of a corpus into the token store."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shardmill.config.pretraining import PretrainingConfig
from shardmill.dataset.ledger import Attempt, Stage
from shardmill.dataset.tally import Note, Tally
from shardmill.dataset.token_store import BlockWriter, writing_blocks
from shardmill.draws import key_for
from shardmill.features import documents as packing
from shardmill.pipelines.build import Build
from shardmill.readers.corpus import Documents, read_documents
from shardmill.readers.windows import Extent

TOKENIZE = Stage("tokenize", "Tokenizing", "bytes")


@dataclasses.dataclass(frozen=True)
class Sizing:
    """How finely a corpus is divided. It follows from the corpus, never from the workers."""

    slice_bytes: int
    block_size: int

    @classmethod
    def for_corpus(cls, size: int) -> "Sizing":
        """Aims at 64 to 128 slices, of a few hundred blocks each."""
        slice_bytes = min(max(1 << (size // 128).bit_length(), 1 << 20), 1 << 27)
        return cls(slice_bytes, min(slice_bytes // 512, 1 << 15))


def split_names(config: PretrainingConfig) -> list[str]:
    return ["train", "dev"] if config.dev_fraction else ["train"]


def tokenize_slice(
    sizing: Sizing, build: Build[PretrainingConfig], attempt: Attempt, extents: Sequence[Extent]
) -> dict[str, Any]:
    """Returns the counts and blocks of each split, and the lines read from each file."""
    tallies = {split: Tally() for split in split_names(build.config)}
    lines = {}
    with contextlib.ExitStack() as stack:
        writers = {
            split: stack.enter_context(writing_blocks(attempt, split, sizing.block_size))
            for split in tallies
        }
        for extent in extents:
            for documents in read_documents(extent):
                _store(build, documents, extent.file.name, writers, tallies)
                lines[extent.file.name] = documents.next_line
            attempt.amount += extent.size
    return {
        "lines": lines,
        "blocks": {split: len(writer.starts) for split, writer in writers.items()},
        "tallies": {split: tally.to_json() for split, tally in tallies.items()},
    }


def _store(
    build: Build[PretrainingConfig],
    documents: Documents,
    file: str,
    writers: Mapping[str, BlockWriter],
    tallies: Mapping[str, Tally],
) -> None:
    config, tokenizer = build.config, build.tokenizer
    tokens = tokenizer.encode_batch(documents.sentences)
    packed, bounds = packing.pack(tokens.ids, tokens.bounds, documents.first_sentences)
    sizes, unknown, cuttable, dev = packing.survey(
        packed,
        bounds[:-1],
        tokenizer.word_starts,
        tokenizer.unk_id,
        key_for(config.random_seed, "dev"),
        config.dev_fraction,
    )
    usable = sizes > 0 if config.objective == "mlm" else cuttable
    for split, tally in tallies.items():
        ours = dev == (split == "dev")
        used = ours & usable
        writers[split].add(packed, bounds, used)
        tally.count(
            inputs_read=ours.sum(),
            inputs_used=used.sum(),
            single_sentences=np.sum(used & (np.diff(documents.first_sentences) == 1)),
            input_tokens=sizes[used].sum(),
            unknown_tokens=unknown[used].sum(),
        )
        for document in np.flatnonzero(ours & ~usable):
            reason, detail = (
                ("too_short", "one word cannot make two segments")
                if sizes[document]
                else ("empty_document", "it has no tokens")
            )
            tally.dropped.add(Note(reason, file, int(documents.lines[document]) + 1, detail))

    # These concern the text before it is divided, and are listed with the training split.
    tallies["train"].count(words=tokens.words, stripped_words=tokens.stripped_words)
    for reason, numbers in documents.repairs.items():
        for number in numbers:
            tallies["train"].repaired.add(Note(reason, file, number + 1))
