"""Makes large inputs from small real ones, without flattering a word cache."""

import itertools
import random
import re
import string
from collections.abc import Iterator
from pathlib import Path

NEW_WORD_SHARE = 0.03


def fresh_copies(text: str, share: float = NEW_WORD_SHARE) -> Iterator[str]:
    """Yields copies of `text` without end, in each of which `share` of the words are new."""
    pieces = re.split(r"(\s+)", text)
    words = [place for place in range(0, len(pieces), 2) if pieces[place]]
    rng = random.Random(0)
    # Five letters that never repeat, so that no changed word has been seen before.
    endings = map("".join, itertools.product(string.ascii_lowercase, repeat=5))
    while True:
        copy = pieces.copy()
        for place in rng.sample(words, round(share * len(words))):
            copy[place] = copy[place][:4] + next(endings)
        yield "".join(copy)


def write_corpus(source: Path, target: Path, size: int) -> Path:
    """Writes `size` bytes of fresh copies of `source`, and the rest of the last line."""
    with target.open("wb") as out:
        for copy in fresh_copies(source.read_text(encoding="utf-8") + "\n"):
            data, missing = copy.encode(), size - out.tell()
            if len(data) > missing:
                out.write(data[: data.index(b"\n", missing) + 1])
                return target
            out.write(data)
    raise AssertionError("The copies have no end.")


def write_pairs(source: Path, target: Path, count: int) -> Path:
    """Writes `count` rows in MRPC's layout, from fresh copies of the pairs in `source`."""
    header, *lines = source.read_text(encoding="utf-8").rstrip("\n").split("\n")
    fields = [line.split("\t", 3) for line in lines]
    rows = (
        "\t".join([*row[:3], texts]) + "\n"
        for copy in fresh_copies("\n".join(row[3] for row in fields))
        for row, texts in zip(fields, copy.split("\n"), strict=True)
    )
    with target.open("w", encoding="utf-8") as out:
        out.writelines(itertools.chain([header + "\n"], itertools.islice(rows, count)))
    return target
