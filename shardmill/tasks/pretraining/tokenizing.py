"""The stage of pretraining that turns one slice of a corpus into blocks of the token store."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from shardmill.builds.ledger import Attempt, Stage
from shardmill.features import documents as packing
from shardmill.jit import Bools, Ids, Ints
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.dedup import Duplicates
from shardmill.pipelines.read.documents import EMPTY, TOO_SHORT, SliceReader, languages_in
from shardmill.pipelines.read.slices import CorpusSlice
from shardmill.readers.cache import Cache
from shardmill.readers.corpora.corpus_files import CorpusFile
from shardmill.readers.corpora.documents import Documents, whole
from shardmill.readers.corpora.reading import in_sentences, sentence_languages
from shardmill.rng import key_for
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.token_store import BlockWriter, writing_blocks
from shardmill.tokenization.batches import as_array
from shardmill.tokenization.words import find_word_starts

TOKENIZE = Stage("tokenize", "Tokenizing", "bytes")
FEW_TOKENS = 8


class _Tokenized(NamedTuple):
    """A batch's packed documents, and those of them that are a `single` sentence."""

    packed: Ids
    bounds: Ints
    single: Bools
    words: int
    stripped_words: int

    def to_bytes(self) -> bytes:
        counts = [len(self.single), self.words, self.stripped_words]
        numbers = np.concatenate([counts, self.bounds, self.single], dtype="<i8")
        return numbers.tobytes() + self.packed.astype("<i4").tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        count, words, stripped_words = np.frombuffer(data, "<i8", 3).tolist()
        numbers, packed = np.split(as_array(data), [8 * (2 * count + 4)])
        bounds, single = np.split(numbers.view("<i8")[3:], [count + 1])
        return cls(packed.view("<i4"), bounds, single > 0, words, stripped_words)


def split_names(config: PretrainingConfig) -> list[str]:
    return ["train", *config.held_out()]


def tokenize_slice(
    build: Build[PretrainingConfig], attempt: Attempt, unit: CorpusSlice, *duplicates: Duplicates
) -> dict[str, Any]:
    """Returns the reader's counts, and each split's number of blocks by source."""
    config, splits = build.config, split_names(build.config)
    reader = SliceReader(config, unit, splits)
    identity = [build.tokenizer_digest, build.tokenizer_identity, config.causal]
    cache = Cache.of(config, "tokenized", lambda: identity)
    with contextlib.ExitStack() as stack:
        writers = {
            split: stack.enter_context(writing_blocks(attempt, split, unit.block_size))
            for split in splits
        }
        extents = reader.extents(attempt, duplicates, may_join=True)
        for number, (extent, batches) in enumerate(extents):
            for writer in writers.values() if number in unit.seams else ():
                writer.start_slice()
            for documents in batches:
                tokenize = functools.partial(_cached, cache) if cache else _tokenize
                tokens = tokenize(build, documents, extent.origin)
                _store(build, unit.source, documents, tokens, writers, reader)
    is_split = not config.causal and any(extent.origin.split_sentences for extent in unit.extents)
    blocks = {
        split: {source: len(spans) for source, spans in writer.spans().items()}
        for split, writer in writers.items()
    }
    return reader.result() | {"split_sentences": is_split, "blocks": blocks}


def _cached(
    cache: Cache, build: Build[PretrainingConfig], documents: Documents, origin: CorpusFile
) -> _Tokenized:
    lines, languages = (
        documents.sentences,
        sentence_languages(documents, origin.file.split, build.config),
    )
    content = lines.data, lines.starts, lines.ends, documents.first_sentences
    splitting = " ".join(languages).encode() * origin.split_sentences
    stored = cache.get(lambda: _tokenize(build, documents, origin).to_bytes(), *content, splitting)
    return _Tokenized.from_bytes(stored)


def _tokenize(
    build: Build[PretrainingConfig], documents: Documents, origin: CorpusFile
) -> _Tokenized:
    config, tokenizer = build.config, build.tokenizer
    documents = whole(documents) if config.causal else in_sentences(documents, origin, config)
    firsts = documents.first_sentences
    if config.causal:
        tokens = tokenizer.encode_batch(documents.sentences)
        word_starts = np.zeros(len(tokens.ids), np.bool_)
    else:
        continues = np.ones(len(documents.sentences) + 1, np.bool_)
        continues[firsts] = False
        sentences = tokenizer.in_running_text(documents.sentences, continues)
        tokens = tokenizer.encode_batch(sentences)
        word_starts = find_word_starts(tokenizer, sentences, tokens)
    packed, bounds = packing.pack(tokens.ids, word_starts, tokens.bounds, firsts)
    return _Tokenized(packed, bounds, np.diff(firsts) == 1, tokens.words, tokens.stripped_words)


def _store(
    build: Build[PretrainingConfig],
    source: str,
    documents: Documents,
    tokens: _Tokenized,
    writers: Mapping[str, BlockWriter],
    reader: SliceReader,
) -> None:
    config, packed, bounds = build.config, tokens.packed, tokens.bounds
    key = key_for(config.random_seed, "dev")
    sizes, unknown, cuttable, draws = packing.document_stats(
        packed, bounds[:-1], build.tokenizer.unk_id, key
    )
    usable = cuttable if config.has_pairs else sizes > 0
    masks = config.masks_of_splits(draws)
    for split, writer in writers.items():
        ours = np.where(sizes > 0, masks[split], split == "train")
        used = ours & usable
        for name, own in (
            languages_in(documents, used) if config.split_by_language else [(source, used)]
        ):
            writer.add(name, packed, bounds, own)
        amounts = {
            "single_sentences": tokens.single,
            "short_documents": sizes <= FEW_TOKENS,
            "input_tokens": sizes,
            "unknown_tokens": unknown,
        }
        reader.use(split, documents, used, **amounts)
        drops = [
            (place, TOO_SHORT, "one word cannot make two segments")
            if sizes[place]
            else (place, EMPTY, "it has no tokens")
            for place in np.flatnonzero(ours & ~usable).tolist()
        ]
        for issue in documents.issues(drops):
            reader.drop(split, issue)
    reader.tallies["train"].count(words=tokens.words, stripped_words=tokens.stripped_words)
