"""Finds the duplicate documents in the sample that a vocabulary is trained on."""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from shardmill.config.vocab import VocabConfig
from shardmill.curation.dedup import entry_type, find_duplicates, hash_entries
from shardmill.jit import Ints, Records
from shardmill.vocabulary.sample import SampleSlice

_PLACE_BITS = 32  # A document's number is its slice's, followed by its place in the slice.


def hash_slice(config: VocabConfig, one: SampleSlice, buckets: int) -> list[Records]:
    """Returns the hashes of a slice's documents, with equal keys in the same bucket."""
    near, first = config.dedup == "near", one.number << _PLACE_BITS
    found = [np.empty(0, entry_type(near))]
    for _, batch, seen in one.read(config):
        start = first + seen - len(batch)
        found.append(hash_entries(batch.sentences, batch.first_sentences, start, batch.lines, near))
    entries = np.concatenate(found)
    places = entries["key"] % buckets
    order = np.argsort(places)
    return np.split(entries[order], np.searchsorted(places[order], range(1, buckets)))


def duplicates_in(shares: Iterable[Records]) -> Ints:
    """Returns the numbers of the duplicates, given every slice's share of one bucket."""
    entries = np.concatenate(list(shares))
    in_order = entries[np.argsort(entries["document"], kind="stable")]
    return np.unique(find_duplicates(in_order)[1]["document"])


def with_duplicates(slices: Sequence[SampleSlice], found: Sequence[Ints]) -> list[SampleSlice]:
    """Tells each slice which of its documents were `found` in any bucket."""
    documents = np.unique(np.concatenate([np.empty(0, np.int64), *found]))
    starts = np.searchsorted(documents >> _PLACE_BITS, range(len(slices) + 1))
    places = documents % (1 << _PLACE_BITS)
    return [
        dataclasses.replace(one, duplicates=places[starts[n] : starts[n + 1]])
        for n, one in enumerate(slices)
    ]
