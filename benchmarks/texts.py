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
