"""Counts the words of the lines that a slice gives, and sums up what all slices gave."""

import dataclasses
from collections.abc import Sequence

from shardmill.config.vocab import VocabConfig
from shardmill.vocabulary.drawing import MEASURING, Draw, SliceTotals, source_sizes
from shardmill.vocabulary.sample import PeekedFile
from shardmill.vocabulary.words import TrainingText, split_words


@dataclasses.dataclass
class DrawnText:
    """The `lines` and bytes that a source gave for training, and the lines to measure it on.

    For WordPiece, `characters` has those of the words, in the order in which they first appear.
    """

    source: str
    lines: int = 0
    size: int = 0
    measuring: list[str] = dataclasses.field(default_factory=list)
    characters: str = ""

    def add(self, later: "DrawnText") -> None:
        self.lines += later.lines
        self.size += later.size
        self.measuring += later.measuring
        self.characters = _distinct(self.characters + later.characters)


@dataclasses.dataclass(frozen=True)
class SampleSummary:
    """What the sample showed, besides the counts. `sizes` estimates each source's bytes of text."""

    sizes: list[float]
    repaired_file: str | None
    encodings: dict[str, str]
    drawn: dict[str, DrawnText]

    @property
    def characters(self) -> str:
        return _distinct("".join(text.characters for text in self.drawn.values()))


def count_words(draw: Draw, config: VocabConfig) -> tuple[TrainingText, DrawnText]:
    text, drawn = TrainingText(), DrawnText(draw.slice.source)
    for purpose, lines, repeats in draw.read(config):
        if purpose == MEASURING:
            drawn.measuring += lines * repeats
            continue
        drawn.lines += repeats * len(lines)
        drawn.size += repeats * len("".join(lines).encode())
        text.add(*split_words(lines, config, draw.sample_bytes), repeats)
    if config.model_type == "wordpiece":
        drawn.characters = _distinct("".join(text.words))
    return text, drawn


def summarize(
    peeked: Sequence[PeekedFile],
    totals: Sequence[SliceTotals],
    drawn: Sequence[DrawnText],
    config: VocabConfig,
) -> SampleSummary:
    """`totals` and `drawn` are in the order of the slices."""
    by_source = {name: DrawnText(name) for name in config.sources()}
    for text in drawn:
        by_source[text.source].add(text)
    return SampleSummary(
        sizes=source_sizes(totals, config).tolist(),
        repaired_file=next(filter(None, (one.repaired_file for one in totals)), None),
        encodings={path: codec for one in peeked for path, codec in one.encodings.items()},
        drawn=by_source,
    )


def _distinct(characters: str) -> str:
    return "".join(dict.fromkeys(characters))
