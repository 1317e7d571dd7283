"""`python -m benchmarks.encoding_detectors --data=DIR`: how many files each detector reads rightly.

The texts are 1, 3 and 30 sentences of the samples' `langid/sib200.tsv`. A file is read rightly if
it gives the text that was saved, less any bytes that are no text.
"""

import argparse
import collections
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import chardet
import charset_normalizer

from shardmill import ShardmillError, text_encoding
from shardmill.text_encoding.detection import LEGACY, WIDE

_LANGUAGES = {
    "utf-8": "en fr ru hi ja",
    "utf-16": "en ru hi zh",
    "utf-16-le": "en ru hi zh",
    "utf-32-be": "en ru hi zh",
    "cp1252": "fr de es pt sv et sq gd",
    "cp1250": "pl cs hr",
    "cp1251": "ru uk",
    "mac-roman": "fr de",
    "gb18030": "zh",
    "cp932": "ja",
    "euc-kr": "ko",
}
_CANDIDATES = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32", *WIDE, *LEGACY)
_DETECTORS: dict[str, Callable[[bytes], str | None]] = {
    "chardet": lambda data: chardet.detect(data)["encoding"],
    "chardet, common encodings": lambda data: chardet.detect(
        data, include_encodings=_CANDIDATES, prefer_superset=True, no_match_encoding="utf-8"
    )["encoding"],
    "chardet, Unicode only": lambda data: chardet.detect(
        data, include_encodings=_CANDIDATES[: -len(LEGACY)], no_match_encoding="utf-8"
    )["encoding"],
    "charset-normalizer": lambda data: charset_normalizer.detect(data)["encoding"],
    "ours": lambda data: text_encoding.sniff(data, "the file").codec,
}


def cases(data: Path) -> Iterator[tuple[str, bytes, str]]:
    """Yields the kind of each file, its bytes, and its text."""
    rng, sentences = random.Random(0), collections.defaultdict(list)
    for row in (data / "langid/sib200.tsv").read_text("utf-8").splitlines():
        _, language, sentence = row.split("\t")
        sentences[language].append(f"{sentence}\n")
    for codec, languages in _LANGUAGES.items():
        for language in languages.split():
            for count in (1, 1, 1, 3, 3, 30):
                saved = "".join(rng.sample(sentences[language], count)).encode(codec, "ignore")
                yield codec, saved, (text := saved.decode(codec))
                if codec == "utf-8":
                    western = "".join(rng.sample(sentences["fr"], 3)).encode("cp1252", "ignore")
                    yield "a stray byte", saved + b"\xff" + saved, 2 * text
                    yield "a cut character", saved[:-1] + b"\xf0\x9f\x98\n" + saved, 2 * text
                    yield "joined with cp1252", saved + western, text + western.decode("cp1252")


def text_of(data: bytes, codec: str) -> str:
    """Every detector's UTF-8 gets the line repairs."""
    if codec.lower().replace("_", "-") == "utf-8":
        return text_encoding.repair_utf_8(data)[0].decode()
    return data.decode(codec, "ignore").removeprefix("\ufeff")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    listed = list(cases(parser.parse_args().data))
    totals = collections.Counter(kind for kind, _, _ in listed)
    for name, detect in _DETECTORS.items():
        right: collections.Counter[str] = collections.Counter()
        for kind, data, text in listed:
            try:
                right[kind] += text_of(data, detect(data) or "utf-8") == text
            except ShardmillError:
                continue
        short = [f"{kind} {right[kind]}/{n}" for kind, n in totals.items() if right[kind] < n]
        print(f"{name}: {right.total()} of {len(listed)}. {', '.join(short)}")


if __name__ == "__main__":
    main()
