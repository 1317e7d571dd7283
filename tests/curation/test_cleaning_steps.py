"""Each step of cleaning by itself, against a slow and plain version where there is one."""

import csv
import random
import re

import pytest

from shardmill.curation import languages
from shardmill.curation.block_list import BlockList
from shardmill.curation.decontamination import EvaluationSets, runs_in
from shardmill.curation.redaction import redacted
from shardmill.curation.unwrapping import unwrapped
from shardmill.tokenization.batches import Texts

EMAIL, IP = "|||EMAIL_ADDRESS|||", "|||IP_ADDRESS|||"


def test_the_language_is_right_for_95_percent_of_the_known_languages_sentences(data):
    with (data / "langid" / "sib200.tsv").open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    pairs = [(languages.standard_code(row["iso639_1"] or row["code"]), row["text"]) for row in rows]
    known = [(code, text) for code, text in pairs if code in languages.known_languages()]
    right = sum(languages.identify(text.encode())[0] == code for code, text in known)
    assert len(languages.known_languages()) > 100 and len(known) > 0.9 * len(rows)
    assert right / len(known) >= 0.95


def test_the_score_is_the_share_of_the_text_and_no_character_is_refused():
    english, hindi = "The weather is fine today, and we walk. ", "आज मौसम अच्छा है और हम चलते हैं। "
    code, score = languages.identify(
        (
            f"{english}We see boats, birds and several bridges on our way to the market. {hindi}"
        ).encode()
    )
    assert code == "en" and 0.5 < score < 0.8
    assert languages.identify(b"12 34") == ("und", 0)
    every = "".join(chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000)
    for start in range(0, len(every), 2000):
        languages.identify(every[start : start + 2000].encode())
    assert [*map(languages.standard_code, ["HIN_Deva", "pt-BR", "nb", "iw"])] == [
        "hi",
        "pt",
        "no",
        "he",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to a.b+c@mail.example.org.", f"Write to {EMAIL}."),
        ("联系a@b.cn或<x_1@y-z.co.uk>,c@d.de", f"联系{EMAIL}或<{EMAIL}>,{EMAIL}"),
        ("From 192.168.0.1:80 to 8.8.8.8.", f"From {IP}:80 to {IP}."),
        ("At [2001:db8::1] and fe80:0:0:0:1:2:3:4.", f"At [{IP}] and {IP}."),
        (
            "@name, logo@2x.png, a@b, 1.2.3, 1.2.3.4.5, 999.1.1.1, v1.2.3.4, 12:30:45, add::face",
            None,
        ),
    ],
)
def test_addresses_are_replaced_and_their_look_alikes_are_not(text, expected):
    without_emails, emails = redacted(text.encode(), "email")
    found, ips = redacted(without_emails, "ip")
    assert found.decode() == (expected or text)
    assert (emails, ips) == (found.count(EMAIL.encode()), found.count(IP.encode()))


@pytest.mark.parametrize("seed", range(10))
def test_every_address_among_look_alikes_is_found(seed):
    rng = random.Random(seed)
    words = rng.choices(["a@b.org", "10.0.0.1", "@x", "1.2.3.4.5", "a@b", "x" * 90, "é"], k=300)
    found = redacted(redacted(" ".join(words).encode(), "email")[0], "ip")[0]
    assert found.decode().split() == [{"a@b.org": EMAIL, "10.0.0.1": IP}.get(w, w) for w in words]


def test_a_block_list_covers_subdomains_and_the_starts_of_urls():
    blocked = BlockList(["Bad.example", "*.spam.test", "https://www.host.org/~eve/", "bücher.de"])
    covered = ["http://BAD.example:80/a", "https://u@a.b.bad.example?q", "http://x.spam.test."]
    covered += ["http://host.org/~eve/a", "http://www.xn--bcher-kva.de/"]
    others = [
        "http://notbad.example",
        "http://bad.example.org",
        "http://host.org/~bob/",
        "",
        "://[",
    ]
    assert all(map(blocked.entry_for, covered)) and not any(map(blocked.entry_for, others))


@pytest.mark.parametrize("seed", range(10))
def test_thirteen_shared_words_are_found_and_twelve_are_not(seed):
    rng = random.Random(seed)
    held_out = rng.choices(["rain", "Été", "कल", "x1", "да", "a"], k=60)

    def runs_of(text):
        words = re.split("[ ,\n-]+", text.lower())
        return {tuple(words[at : at + 13]) for at in range(len(words) - 12)}

    def text():
        start = rng.randrange(45)
        words = ["zz"] * rng.randint(0, 2) + held_out[start : start + rng.randint(11, 14)]
        joined = "".join(word + rng.choice([" ", ", ", "\n", "-"]) for word in words) + "zz"
        return rng.choice([str.upper, str])(joined)

    texts, sets = (
        [text() for _ in range(50)],
        EvaluationSets({"dev": runs_in(Texts.of([" ".join(held_out)]))[0]}),
    )
    expected = [n for n, one in enumerate(texts) if runs_of(one) & runs_of(" ".join(held_out))]
    assert list(sets.overlaps(Texts.of(texts))) == [(n, "dev") for n in expected]
    assert 0 < len(expected) < 50


def test_words_are_counted_in_scripts_without_spaces():
    question = "今天早上我和我的朋友一起去学校旁边的图书馆看了很多关于历史的书"
    sets = EvaluationSets({"dev": runs_in(Texts.of([question]))[0]})
    assert list(sets.overlaps(Texts.of([question[:15], f"他说：{question}。"]))) == [(1, "dev")]


def test_unwrapping_joins_lines_as_their_script_needs():
    text = "  It was a well-\r\nknown fact--\nnot a\n  guess -\nso.\n \n\n今天天气\n很好\n"
    assert unwrapped(text) == "It was a well-known fact--not a guess - so.\n\n今天天气很好"
    assert unwrapped(" \n") == ""
