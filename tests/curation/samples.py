"""Real documents for the quality presets, and seeded ways to damage them."""

import collections
import gzip
import json
import random
import re


def crawl_pages(data):
    """Returns each page of the WET sample, with the first language that the crawl found in it."""
    pages = []
    with gzip.open(data / "crawl" / "CC-MAIN-2026-12.warc.wet.gz") as stream:
        while stream.readline():
            lines = iter(lambda: stream.readline().decode().strip(), "")
            headers = dict(line.split(": ", 1) for line in lines)
            text = stream.read(int(headers["Content-Length"]) + 4)[:-4].decode()
            if headers["WARC-Type"] == "conversion":
                pages.append((headers.get("WARC-Identified-Content-Language", "")[:3], text))
    return pages


def wiki_articles(data):
    folder = data / "corpus" / "wikiextractor"
    tagged = (folder / "doc" / "AA" / "wiki_00").read_text(encoding="utf-8")
    rows = (folder / "json" / "AA" / "wiki_00").read_bytes().splitlines()
    texts = re.findall(r"<doc [^\n]*\n(.*?)</doc>", tagged, re.DOTALL)
    texts += [json.loads(row)["text"] for row in rows]
    return [text.strip() for text in texts if text.strip()]


def prose(data, language):
    """Returns a language's documents. Short ones are joined until they have 1,500 bytes."""
    documents = [""]
    for text in (data / "corpus" / f"{language}.txt").read_text(encoding="utf-8").split("\n\n"):
        documents[-1] += text.strip() + "\n"
        if len(documents[-1].encode()) >= 1500:
            documents.append("")
    return documents[:-1]


def translations(data):
    """Returns the sentences of each language of SIB-200 as one document, three to a line."""
    sentences = collections.defaultdict(list)
    for row in (data / "langid" / "sib200.tsv").read_text(encoding="utf-8").split("\n")[1:-1]:
        name, _, text = row.split("\t")
        sentences[name].append(text.strip())
    return {
        name: "\n".join(" ".join(own[at : at + 3]) for at in range(0, len(own), 3))
        for name, own in sentences.items()
    }


def damaged(texts, seed, copies=1):
    """Returns copies of the texts, each with one kind of damage in a random strength."""
    rng = random.Random(seed)
    results = (rng.choice(_DAMAGES)(text, rng.random(), rng) for text in texts * copies)
    return [text for text in results if text]


def _to_lines(change):
    def damage(text, strength, rng):
        lines = text.split("\n")
        return "\n".join(change(one, rng) if rng.random() < strength else one for one in lines)

    return damage


def _to_words(change):
    def damage(text, strength, rng):
        words = text.split(" ")
        return " ".join(change(one, rng) if rng.random() < strength / 3 else one for one in words)

    return damage


def _repeat_a_phrase(text, strength, rng):
    words = text.split(" ")
    first = rng.randrange(len(words))
    phrase = " ".join(words[first : first + rng.randint(2, 12)])
    return _to_words(lambda word, _: f"{word} {phrase}")(text, strength / 5, rng)


def _remove_stop_words(text, strength, rng):
    pattern = r"\b(the|be|to|of|and|that|have|with) "
    return re.sub(pattern, lambda found: found[0] * (rng.random() > 2 * strength), text)


_NOTICES = ("Lorem ipsum dolor sit.", "Turn on JavaScript now.", "See our Privacy Policy.", "f({})")
_DAMAGES = (
    lambda text, strength, _: text[: int(strength * 800)],
    _repeat_a_phrase,
    _remove_stop_words,
    _to_lines(lambda line, _: f"{line}\n{line}"),
    _to_lines(lambda line, _: f"\n{line}\n\n{line}\n"),
    _to_lines(lambda line, rng: f"{rng.choice('•-')} {line}"),
    _to_lines(lambda line, rng: line.rstrip(".") + rng.choice(["...", "…", ""])),
    _to_lines(lambda line, rng: f"{rng.choice(_NOTICES)} {line}"),
    _to_lines(lambda line, rng: line + rng.choice(["[1]", "[edit]", " [citation needed]"])),
    _to_words(lambda word, _: f"{word}\n"),
    _to_words(lambda word, _: f"#{word}"),
    _to_words(lambda word, _: f"{word}..."),
    _to_words(lambda word, rng: f"{word} {rng.randrange(10_000)}"),
    _to_words(lambda word, _: " ".join(word)),
    _to_words(lambda word, _: word * 8),
)
