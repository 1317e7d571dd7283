"""The stage of pretraining that turns one slice of a corpus into blocks of the token store."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shardmill.builds.ledger import Attempt, Stage
from shardmill.builds.tally import InputIssue, Tally
from shardmill.features import documents as packing
from shardmill.pipelines.build import Build
from shardmill.pipelines.read.corpus import CorpusSlice
from shardmill.pipelines.read.dedup import Duplicates
from shardmill.readers.corpora.documents import Documents, whole
from shardmill.readers.corpora.reading import in_sentences, language_for, read_filtered
from shardmill.rng import key_for
from shardmill.tasks.pretraining.config import PretrainingConfig
from shardmill.tasks.pretraining.token_store import BlockWriter, writing_blocks
from shardmill.tokenization.words import find_word_starts

TOKENIZE = Stage("tokenize", "Tokenizing", "bytes")


def split_names(config: PretrainingConfig) -> list[str]:
    return ["train", "dev"] if config.dev_fraction else ["train"]


def tokenize_slice(
    build: Build[PretrainingConfig],
    attempt: Attempt,
    unit: CorpusSlice,
    duplicates: Duplicates | None = None,
) -> dict[str, Any]:
    """Returns the counts and blocks of each split, and the lines read from each file."""
    config = build.config
    tallies = {split: Tally() for split in split_names(config)}
    language, lines = language_for(unit.source, config), collections.Counter[str]()
    readings: list[Iterator[Documents]] = [read_filtered(one, config) for one in unit.extents]
    if duplicates:
        readings = list(map(duplicates.remove, readings, duplicates.in_slice(unit)))
    with contextlib.ExitStack() as stack:
        writers = {
            split: stack.enter_context(writing_blocks(attempt, split, unit.block_size))
            for split in tallies
        }
        for number, (extent, passages) in enumerate(zip(unit.extents, readings, strict=True)):
            for writer in writers.values() if number in unit.seams else ():
                writer.start_slice()
            place = _FilePosition(name := extent.origin.file.name, lines[name])
            for documents in passages:
                _count_issues(documents, place, tallies["train"])
                if len(documents):
                    texts = (
                        whole(documents)
                        if config.causal
                        else in_sentences(documents, extent.origin, language)
                    )
                    _store(build, texts, place, writers, tallies)
                lines[name] = place.lines_before + documents.next_line
            attempt.amount += extent.size
    return {
        "source": unit.source,
        "formats": {one.origin.format: one.origin.file.name for one in reversed(unit.extents)},
        "doubtful": [one.origin.file.name for one in unit.extents if one.origin.doubtful][:1],
        "split_sentences": not config.causal
        and any(extent.origin.split_sentences for extent in unit.extents),
        "lines": lines,
        "blocks": {split: len(writer.starts) for split, writer in writers.items()},
        "tallies": {split: tally.to_json() for split, tally in tallies.items()},
    }


@dataclasses.dataclass(frozen=True)
class _FilePosition:
    """An extent's file, and how many of its lines the slice has before that extent."""

    file: str
    lines_before: int

    def note(self, reason: str, line: int, detail: str) -> InputIssue:
        return InputIssue(reason, self.file, self.lines_before + int(line) + 1, detail)


def _count_issues(documents: Documents, place: _FilePosition, train: Tally) -> None:
    """Counts the reader's drops and repairs. They precede the dev split, so all go to `train`."""
    train.count(inputs_read=len(documents.dropped))
    for findings, issues in (
        (train.dropped, documents.dropped),
        (train.repaired, documents.repaired),
    ):
        for issue in issues:
            findings.add(place.note(issue.reason, issue.line, issue.detail))


def _store(
    build: Build[PretrainingConfig],
    documents: Documents,
    place: _FilePosition,
    writers: Mapping[str, BlockWriter],
    tallies: Mapping[str, Tally],
) -> None:
    config, tokenizer = build.config, build.tokenizer
    if config.causal:
        tokens = tokenizer.encode_batch(documents.sentences)
        word_starts = np.zeros(len(tokens.ids), np.bool_)
    else:
        continues = np.ones(len(documents.sentences) + 1, np.bool_)
        continues[documents.first_sentences] = False
        sentences = tokenizer.in_running_text(documents.sentences, continues)
        tokens = tokenizer.encode_batch(sentences)
        word_starts = find_word_starts(tokenizer, sentences, tokens)
    packed, bounds = packing.pack(tokens.ids, word_starts, tokens.bounds, documents.first_sentences)
    sizes, unknown, cuttable, dev = packing.document_stats(
        packed,
        bounds[:-1],
        tokenizer.unk_id,
        key_for(config.random_seed, "dev"),
        config.dev_fraction,
    )
    usable = cuttable if config.has_pairs else sizes > 0
    for split, tally in tallies.items():
        ours = (dev & (sizes > 0)) == (split == "dev")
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
            tally.dropped.add(place.note(reason, documents.lines[document], detail))
    tallies["train"].count(words=tokens.words, stripped_words=tokens.stripped_words)
