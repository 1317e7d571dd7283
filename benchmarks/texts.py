"""Makes large inputs from small real ones, without flattering a word cache."""

import collections
import gzip
import itertools
import json
import random
import re
import string
from collections.abc import Callable, Iterator
from pathlib import Path

NEW_WORD_SHARE = 0.03
TINY_CORPUS = "One sentence.\nAnd another.\n\nA second document.\nIts end.\n"


def fresh_copies(text: str, share: float = NEW_WORD_SHARE) -> Iterator[str]:
    """Yields copies of `text` without end, in each of which `share` of the words are new."""
    pieces = re.split(r"(\s+)", text)
    words = [place for place in range(0, len(pieces), 2) if pieces[place]]
    rng = random.Random(0)
    endings = _new_endings()
    while True:
        copy = pieces.copy()
        for place in rng.sample(words, round(share * len(words))):
            copy[place] = copy[place][:4] + next(endings)
        yield "".join(copy)


def unseen_copies(text: str) -> Iterator[str]:
    """Yields copies of `text` that share no word: each starts its words with its own letter.

    Without spaces a word is a whole sentence, and changing a few would leave the rest cached.
    """
    letters = collections.Counter(char for char in text if char.isalpha() and not char.isascii())
    for letter, _ in letters.most_common():
        yield re.sub(r"(?<!\S)(?=\S)", letter, text)


def write_corpus(
    source: Path, target: Path, size: int, copies: Callable[[str], Iterator[str]] = fresh_copies
) -> Path:
    """Writes `size` bytes of copies of `source`, and the rest of the last line."""
    with target.open("wb") as out:
        for copy in copies(source.read_text(encoding="utf-8") + "\n"):
            data, missing = copy.encode(), size - out.tell()
            if len(data) > missing:
                out.write(data[: data.index(b"\n", missing) + 1])
                return target
            out.write(data)
    raise ValueError(f"The copies of {source} do not reach {size:,} bytes.")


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


def write_questions(source: Path, target: Path, count: int) -> Path:
    """Writes `count` questions in SQuAD's layout, on fresh copies of the contexts in `source`."""
    articles = json.loads(source.read_text(encoding="utf-8"))["data"]
    originals = [paragraph for article in articles for paragraph in article["paragraphs"]]
    rng, endings, paragraphs = random.Random(0), _new_endings(), []
    for original in itertools.cycle(originals):
        context, asked = original["context"], original["qas"][:count]
        answers = [(a["answer_start"], len(a["text"])) for qa in asked for a in qa["answers"]]
        # A changed word keeps its length and lies in no answer, so every offset still holds.
        words = [
            word.end()
            for word in re.finditer(r"\S{6,}", context)
            if not any(word.start() < at + size and at < word.end() for at, size in answers)
        ]
        wanted = int(NEW_WORD_SHARE * len(context.split()) + rng.random())
        for end in rng.sample(words, min(wanted, len(words))):
            context = context[: end - 5] + next(endings) + context[end:]
        paragraphs.append({"context": context, "qas": asked})
        if not (count := count - len(asked)):
            break
    target.write_text(json.dumps({"data": [{"title": "All", "paragraphs": paragraphs}]}))
    return target


def write_pages(source: Path, target: Path, count: int) -> Path:
    """Writes `count` gzipped pages, from fresh copies of those in `source`, in its format."""
    lines = source.read_text(encoding="utf-8").splitlines()
    copies = itertools.cycle([_fresh_pages(json.loads(line)) for line in lines])
    with gzip.open(target, "wt", compresslevel=1) as out:
        for number, pages in zip(range(count), copies, strict=False):
            out.write(json.dumps(next(pages) | {"example_id": number}) + "\n")
    return target


def _fresh_pages(page: dict) -> Iterator[dict]:
    if not (tokens := page.get("document_tokens")):
        yield from (page | {"document_text": text} for text in fresh_copies(page["document_text"]))
    for copy in fresh_copies("\n".join(token["token"] for token in tokens)):
        words = zip(tokens, copy.split("\n"), strict=True)
        yield page | {"document_tokens": [token | {"token": word} for token, word in words]}


def _new_endings() -> Iterator[str]:
    """Five letters that never repeat, so that no changed word has been seen before."""
    return map("".join, itertools.product(string.ascii_lowercase, repeat=5))
