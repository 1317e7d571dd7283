"""Samples the text that a vocabulary is trained on, from all over each source."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from shardmill.config.reading import BYTES_PER_TOKEN
from shardmill.config.vocab import VocabConfig
from shardmill.curation.dedup import find_duplicates, hash_entries
from shardmill.features.mixing import Amounts, allocate_budget
from shardmill.files import InputFile
from shardmill.readers.corpora import corpus_files
from shardmill.readers.corpora.corpus_files import Extent
from shardmill.readers.corpora.documents import Documents
from shardmill.readers.corpora.reading import in_sentences, read_filtered
from shardmill.readers.corpora.sampling import sample_source
from shardmill.rng import key_for, permuted
from shardmill.text_encoding import REPAIR_REASONS
from shardmill.tokenization.batches import offsets_from_lengths

_SAMPLED_WINDOWS, _MIN_WINDOWS_PER_SOURCE = 1024, 32


class TrainingText:
    """A sample of byte ranges from each source, which each call of `lines` reads again.

    `sizes` estimates the bytes of text in each whole source, after cleaning. `repaired_files` lists
    the files in which the sample has lines that are not UTF-8.
    """

    def __init__(
        self, sources: Mapping[str, Sequence[InputFile]], config: VocabConfig, scratch: str
    ) -> None:
        self._config, self._wanted = config, config.sample_mb * 1e6
        stored = np.array(
            [sum(file.size for file in source_files) for source_files in sources.values()], float
        )
        windows = max(_SAMPLED_WINDOWS, 2 * self._wanted / corpus_files.WINDOW_BYTES)
        counts = allocate_budget(windows, stored, config.alpha, stored / corpus_files.WINDOW_BYTES)
        self._sampled = {
            name: sample_source(
                source_files, config, max(_MIN_WINDOWS_PER_SOURCE, math.ceil(count)), scratch
            )
            for (name, source_files), count in zip(sources.items(), counts, strict=True)
        }
        self._duplicates: dict[str, np.ndarray] = {}
        self.repaired_files: list[str] = []
        self._sample_bytes = self._find_duplicates()
        self.sizes = np.array(
            [self._sample_bytes[n] * one.factor for n, one in self._sampled.items()]
        )

    def quotas(self) -> Amounts:
        """Returns how many bytes to draw from each source. Bytes stand in for tokens here."""
        config, whole = self._config, self.sizes.sum()
        budget = BYTES_PER_TOKEN * (config.token_budget or 0) or whole
        limits = (config.max_epochs or math.inf) * np.maximum(self.sizes, 1)
        amounts = allocate_budget(budget, self.sizes, config.alpha, limits)
        return np.asarray(amounts / amounts.sum() * min(self._wanted, whole))

    def lines(self, source: str, wanted: float, purpose: str) -> list[str]:
        """Returns lines that add up to about `wanted` bytes, repeating a source that has fewer."""
        whole, share = divmod(round(wanted / max(1, self._sample_bytes[source]), 9), 1)
        duplicates = self._duplicates[source]
        found: list[str] = []
        owed, seen = 0.0, 0
        for extent, documents in self._read(source):
            repeated = np.flatnonzero(duplicates[seen : seen + len(documents)]).tolist()
            drops = [(place, "duplicate", "") for place in repeated]
            seen += len(documents)
            texts = in_sentences(documents.without(drops), extent.origin, self._config).sentences
            sizes = texts.ends - texts.starts
            key = key_for(self._config.random_seed, f"{purpose} {source} {seen}")
            order = permuted(key, len(texts), 0, len(texts))
            owed += share * sizes.sum()
            taken = np.sort(order[np.cumsum(sizes[order]) - sizes[order] < owed])
            owed -= sizes[taken].sum()
            found += texts.select(taken).strings() + (texts.strings() * int(whole) if whole else [])
        return found

    def _read(self, source: str) -> Iterator[tuple[Extent, Documents]]:
        for extent in self._sampled[source].extents:
            yield from ((extent, found) for found in read_filtered(extent, self._config))

    def _find_duplicates(self) -> dict[str, int]:
        """Flags the duplicates in the sample, and returns the bytes that each source has left."""
        dedup, count, entries = self._config.dedup, 0, []
        sizes = {source: [np.empty(0, np.int64)] for source in self._sampled}
        for source, source_sizes in sizes.items():
            for extent, documents in self._read(source):
                if any(issue.reason in REPAIR_REASONS for issue in documents.repaired):
                    self.repaired_files.append(extent.origin.file.path)
                lines, firsts = documents.sentences, documents.first_sentences
                source_sizes.append(
                    np.diff(offsets_from_lengths(lines.ends - lines.starts)[firsts])
                )
                if dedup != "none":
                    entries.append(
                        hash_entries(lines, firsts, count, documents.lines, dedup == "near")
                    )
                count += len(documents)
        duplicates, sample_bytes = np.zeros(count, np.bool_), {}
        if entries:
            duplicates[find_duplicates(np.concatenate(entries))[1]["document"]] = True
        for source, source_sizes in sizes.items():
            each = np.concatenate(source_sizes)
            self._duplicates[source], duplicates = duplicates[: len(each)], duplicates[len(each) :]
            sample_bytes[source] = int(each[~self._duplicates[source]].sum())
        return sample_bytes
