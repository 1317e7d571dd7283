"""Sentences and filters."""

import itertools
import random

import pytest

from shardmill.readers.corpora.sentences import language_of, sentences_of
from tests.corpora import documents_in, jsonl


@pytest.mark.parametrize(
    ("name", "given", "language"),
    [
        ("hi", None, "hi"),
        ("deu_Latn", None, "de"),
        ("web", None, "en"),
        ("it_docs", None, "en"),
        ("wd", None, "en"),
        ("web", "ZH-tw", "zh"),
    ],
)
def test_the_language_is_the_flag_or_else_the_name(name, given, language):
    assert language_of(name, given) == language


def test_each_language_has_its_own_rules(read_corpus):
    text, settings = "Er kam am 3. Mai bzw. Juni. Sie ging.", {"split_sentences": True}
    german = [["Er kam am 3. Mai bzw. Juni.", "Sie ging."]]
    assert read_corpus(text, name="de", **settings).documents == german
    assert read_corpus(text, name="web", language="web=de", **settings).documents == german
    assert read_corpus(text, name="en", **settings).documents != german


@pytest.mark.parametrize("language", ["en", "de", "hi", "ja", "zh"])
def test_most_real_sentences_are_found_again(data, language):
    joiner, found, true = "" if language in ("ja", "zh") else " ", set(), set()
    for number, document in enumerate(documents_in(data / "corpus" / f"{language}.txt")[:30]):
        closed = [line.strip() + joiner for line in document if line[-1] in ".।。"]
        for ends, sentences in ((true, closed), (found, sentences_of("".join(closed), language))):
            ends |= {(number, end) for end in itertools.accumulate(map(len, sentences))}
    # The files have their own ideas of quoted speech and exclamation marks.
    assert len(found & true) > 2 / 3 * max(len(true), len(found))


def test_thai_is_split_at_a_space_between_letters_after_80_characters():
    clause = "นายกรัฐมนตรีเป็นประธานการประชุม"
    first = f"{clause} {clause} {clause} 17 {clause} ๆ {clause}ฯ {clause}"
    assert sentences_of(f"{first} {clause}", "en") == [
        f"{clause} {clause} {clause} 17 {clause} ๆ ",
        f"{clause}ฯ {clause} {clause}",
    ]


@pytest.mark.parametrize("language", ["en", "de", "ar", "hi", "ja", "zh", "th", "el", "xx"])
def test_splitting_loses_nothing(language, capfd):
    rng = random.Random(language)
    parts = [*"aB.!?。।؟\"“”()[]'3 \t\r\u2028\u200b\0😀", "Dr. ", ". A", "กขคงจ" * 5, "[1]"]
    for _ in range(500):
        line = "".join(rng.choices(parts, k=rng.randint(1, 40)))
        assert "".join(sentences_of(line, language)) == line
    assert len(sentences_of("Plan B\xa0. It rained. We left.", language)) > 1
    assert "panicked" not in capfd.readouterr().err


def test_a_very_long_line_is_split_like_a_short_one():
    sentences = [f"Dr. Lee saw {'many ' * (number % 50)}birds. " for number in range(500)]
    assert sentences_of("".join(sentences), "en") == sentences


def test_filters_drop_under_their_reasons_and_only_if_asked(read_corpus):
    documents = [
        ["abcd efgh"],
        ["a b c d e f g"],
        ["हिंदी में", "लिखो"],
        ["abcdefghij klmnopqrstu"],
        ["abc 12345"],
        ["menu", "menu ", "text", "menu"],
        ["menu", "text", "menu", "more"],
        [],
    ]
    limits = {"min_document_chars": 8, "max_document_chars": 20, "min_letter_share": 0.9}
    found = read_corpus(jsonl(documents), max_repeated_lines=0.25, **limits)
    assert found.lines == [1, 3, 7, 8]
    assert found.documents == [documents[line - 1] for line in found.lines]
    assert found.remarks == {
        "below_min_chars": [2],
        "above_max_chars": [4],
        "few_letters": [5],
        "repeated_lines": [6],
    }
    assert len(read_corpus(jsonl(documents)).documents) == 8
