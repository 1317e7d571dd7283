"""The quality presets, on small cases, against plain Python, and against datatrove's answers."""

import collections
import dataclasses
import random
import re
import zlib

import numpy as np
import pytest

from shardmill.config.quality import PRESETS, Thresholds, thresholds_of
from shardmill.curation.quality import REASONS, apply_quality
from shardmill.curation.quality.presets import RULES
from shardmill.curation.quality.words import CHARS, split_words
from shardmill.errors import ShardmillError
from shardmill.simd import padded
from shardmill.tokenization.batches import Texts
from tests.curation import samples
from tests.recordings import recorded_oracle
from tests.support import ROOT

DEFAULTS = Thresholds()
ALL_OFF = thresholds_of([f"{field.name}=off" for field in dataclasses.fields(Thresholds)])
STORY = """\
The ferry leaves at dawn, and most of its passengers sleep through the crossing.
A few farmers stay on deck to watch over crates that hold apples or young hens.
When fog lies on the water, the captain rings a bell every other minute.
Nobody can remember an accident, although one winter brought ice as thick as a door.
Children who live on the island go to school with the same boat.
They finish their homework between two harbours, which their teachers have noticed."""
LINES = STORY.split("\n")


def judge(texts, presets=PRESETS, thresholds=DEFAULTS, language=""):
    """Returns each text as it comes out, and the reason for each drop by the text's index."""
    out, drops = apply_quality(Texts.of(texts), presets, thresholds, [language] * len(texts))
    return out.strings(), {index: reason for index, reason, _ in drops}


def reason_for(text, *arguments, **options):
    return judge([text], *arguments, **options)[1].get(0)


def only(**limits):
    return dataclasses.replace(ALL_OFF, **limits)


def fresh_words(count, size=5):
    rng = random.Random(count)
    return " ".join("".join(rng.choices("bcdfgklmnprst", k=size)) for _ in range(count))


def with_repeats(size, copies, filler):
    phrase = fresh_words(size)
    return " ".join(f"{phrase} {fresh_words(filler + copy)}" for copy in range(copies))


FAILING = {
    "gopher_repeated_paragraphs": "\n\n".join([STORY, "Menu", "Menu", "Menu"]),
    "gopher_repeated_paragraph_chars": "\n\n".join([STORY, "One", "Two", STORY]),
    "gopher_repeated_lines": STORY + "\nMenu" * 5,
    "gopher_repeated_line_chars": "\n".join([STORY, *LINES[:3], "One", "Two"]),
    "gopher_top_2_gram": with_repeats(2, 6, 3),
    "gopher_top_3_gram": with_repeats(3, 6, 8),
    "gopher_top_4_gram": with_repeats(4, 6, 15),
    "gopher_repeated_5_grams": with_repeats(5, 12, 14),
    **{
        f"gopher_repeated_{n}_grams": with_repeats(n, 6, filler)
        for n, filler in {6: 20, 7: 26, 8: 33, 9: 42, 10: 54}.items()
    },
    "gopher_few_words": fresh_words(49),
    "gopher_many_words": fresh_words(100_001),
    "gopher_short_words": fresh_words(60, size=2),
    "gopher_long_words": fresh_words(60, size=11),
    "gopher_hashes": STORY.replace(" t", " #t"),
    "gopher_ellipses": STORY.replace("e ", "e... "),
    "gopher_bullet_lines": "- " + STORY.replace("\n", "\n  • "),
    "gopher_ellipsis_lines": STORY.replace(".\n", "… \n", 2),
    "gopher_few_alphabetic_words": STORY + " ".join(map(str, range(100, 120))),
    "gopher_few_stop_words": f"the {fresh_words(60)} the",
    "c4_lorem_ipsum": STORY + " Lorem Ipsum dolor.",
    "c4_curly_bracket": STORY + " So {name} says.",
    "c4_few_sentences": "\n".join(LINES[:4]),
    "fineweb_few_line_endings": STORY.replace(".", ""),
    "fineweb_short_lines": "\n".join([STORY, *(f"It is {n}." for n in range(13))]),
    "fineweb_repeated_line_chars": STORY + "\nRead more\nRead more",
    "fineweb_many_newlines": STORY.replace("\n", "\n" * 7),
}


def test_good_text_passes_untouched():
    texts = Texts.of([STORY, ""])
    assert apply_quality(texts, PRESETS, DEFAULTS, ["en", ""]) == (texts, [])
    assert apply_quality(Texts.of([]), PRESETS, DEFAULTS, [])[1] == []


@pytest.mark.parametrize("rule", RULES, ids=REASONS)
def test_each_rule_drops_its_case_until_it_is_turned_off(rule):
    text, preset = FAILING[rule.reason], [rule.reason.partition("_")[0]]
    assert reason_for(text, preset) == rule.reason
    assert reason_for(text, preset, thresholds_of([f"{rule.threshold}=off"])) != rule.reason
    assert reason_for(text, PRESETS, ALL_OFF) is None


def test_a_measure_at_its_threshold_passes_and_the_detail_gives_it():
    texts = Texts.of(fresh_words(count) + " !" for count in (19, 20, 21))
    limits = only(gopher_min_doc_words=20, gopher_max_doc_words=20)
    assert apply_quality(texts, PRESETS, limits, [""] * 3)[1] == [
        (0, "gopher_few_words", "it has 19 words"),
        (2, "gopher_many_words", "it has 21 words"),
    ]


@pytest.mark.parametrize(
    ("line", "switch"),
    [
        ("It has no ending", "c4_filter_no_terminal_punct"),
        ("It trails off...", "c4_filter_no_terminal_punct"),
        ("Two words.", "c4_min_words_per_line"),
        (f"It says {'é' * 1001} twice.", "c4_max_word_length"),
        ("Please enable JavaScript.", "c4_filter_javascript"),
        ("Read our Terms of Use.", "c4_filter_policy"),
        ("This site uses cookies.", "c4_filter_policy"),
    ],
    ids=lambda value: value[:20],
)
def test_c4_removes_a_line_until_its_rule_is_turned_off(line, switch):
    text = STORY.replace("\n", f"\n{line}\n", 1)
    assert judge([text], ["c4"]) == ([STORY], {})
    assert judge([text], ["c4"], thresholds_of([f"{switch}=off"])) == ([text], {})


def test_c4_removes_citations_and_counts_sentences_within_lines():
    cited = STORY.replace(".\n", ".[12][edit]\n").replace(" dawn", " dawn[citation needed][]")
    assert judge([cited], ["c4"]) == ([STORY], {})
    assert reason_for(" ".join(LINES[:5]), ["c4"]) is None
    assert reason_for(" ".join(LINES[:4]) + " Dr. J. Li paid 3.50 in the U.S.", ["c4"]) is None
    assert reason_for(" ".join(LINES[:3]) + " Dr. J. Li paid 3.50 in the U.S.", ["c4"])


def test_fineweb_sees_what_c4_left_whatever_the_order_of_the_names():
    text = STORY + "\nRead more\nRead more"
    assert judge([text], ["fineweb", "c4"]) == ([STORY], {})
    assert judge([text], ["fineweb"]) == ([text], {0: "fineweb_repeated_line_chars"})


def words_of(text):
    batch = Texts.of([text])
    ((_, words),) = split_words(padded(batch.data), batch.starts, batch.ends)
    letters = iter("".join(text.split()))
    return ["".join(next(letters) for _ in range(n)) for n in words.rows[: words.firsts[1], CHARS]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"Well," she said (twice)...', '" Well , " she said ( twice ) ...'),
        ("Mr. Li's well-known U.S. café", "Mr. Li 's well - known U.S. café"),
        ("$1,000.50 or 5% in 1990-91", "$ 1,000.50 or 5 % in 1990 - 91"),
        ("See https://example.org/a-b, .22", "See https://example.org/a-b , .22"),
        ("It ended.[1] Ask Li, BA.,MA", "It ended.[1 ] Ask Li , BA.,MA"),
        ("यह किताब है।", "यह किताब है ।"),
    ],
)
def test_punctuation_marks_are_words(text, words):
    assert words_of(text) == words.split()


def test_only_english_needs_english_stop_words():
    german = (
        "Die Fähre legt früh ab, und fast alle Gäste schlafen während der Überfahrt. "
        "Einige Bauern bleiben an Deck."
    )
    limits = only(gopher_min_stop_words=2)
    failing = [
        code for code in ("", "de", "en", "eng_Latn") if judge([german], PRESETS, limits, code)[1]
    ]
    assert failing == ["en", "eng_Latn"]


def test_a_number_within_a_script_without_spaces_counts_as_part_of_a_word():
    limits = only(gopher_min_alpha_words_ratio=1)
    assert judge(["今天是12月31日", "今天是 12 31"], PRESETS, limits)[1].keys() == {1}


@pytest.mark.parametrize(
    ("line", "ends"),
    [
        ("今天的天气很好。", True),
        ("他说：「今天的天气很好。」", True),
        ("今天的天气很好", False),
        ("उसने कहा, “यह मेरी किताब है। ”", True),
        ("यह मेरी किताब है |", True),
        ("Սա իմ գիրքն է:", True),
        ("Home | News |", False),
        ("วันนี้อากาศดีมากและเราจะไปเที่ยวทะเลกัน " * 2 + "(2559)", True),
        ("วันนี้อากาศดีมากและเราจะไป", False),
    ],
    ids=range(9),
)
def test_a_line_ends_as_sentences_do_in_its_script(line, ends):
    assert judge([line], ["c4"], only(c4_filter_no_terminal_punct=True))[0] == [line * ends]
    assert (reason_for(line, ["fineweb"], only(fineweb_line_punct_thr=0.5)) is None) == ends


def share_kept(texts, language):
    out, drops = judge(texts, language=language)
    return sum(len(text) for at, text in enumerate(out) if at not in drops) / sum(map(len, texts))


@pytest.mark.parametrize("language", ["hi", "th", "zh", "ja", "ar", "de"])
def test_prose_in_other_languages_survives(data, language):
    texts = samples.prose(data, language)
    assert min(share_kept(texts, language), share_kept(texts, "")) > 0.85


def test_prose_survives_in_each_of_a_hundred_languages(data):
    texts = samples.translations(data)
    shares = {name: min(share_kept([t], name), share_kept([t], "")) for name, t in texts.items()}
    assert len(shares) > 100 and {name: s for name, s in shares.items() if s < 0.7} == {}


@pytest.mark.parametrize("language", ["hi", "th", "zh"])
def test_repetition_is_found_in_other_languages(data, language):
    texts = [text.replace("\n", " ")[:300] * 5 for text in samples.prose(data, language)[:30]]
    assert len(judge(texts, ["gopher"], language=language)[1]) == len(texts)


def repeats_in(pieces):
    """Returns how many of the pieces repeat an earlier one, and their characters."""
    counts = collections.Counter(pieces)
    return len(pieces) - len(counts), sum(len(one) * (n - 1) for one, n in counts.items())


def plain_measures(text):
    """Returns the measures of a text whose words are all separated by whitespace."""
    words, lines, measures = text.split(), [line for line in text.split("\n") if line.strip()], {}
    for name, pieces in ("para", re.split("\n\n+", text)), ("line", re.split("\n+", text)):
        count, chars = repeats_in(pieces)
        measures[f"gopher_dup_{name}_frac"] = count / len(pieces)
        measures[f"gopher_dup_{name}_char_frac"] = chars / len(text)
    for n in range(2, 11):
        grams = [tuple(words[at : at + n]) for at in range(len(words) - n + 1)]
        if n <= 4:
            ((top, copies),) = collections.Counter(grams).most_common(1)
            measures[f"gopher_top_{n}_gram_frac"] = len(" ".join(top)) * copies / len(text)
            continue
        seen, chars, resume = set(), 0, 0
        for at, gram in enumerate(grams):
            if at >= resume and gram in seen:
                chars, resume = chars + len("".join(gram)), at + n
            elif at >= resume:
                seen.add(gram)
        measures[f"gopher_dup_{n}_gram_frac"] = chars / len(text)
    return measures | {
        "gopher_max_avg_word_length": len("".join(words)) / len(words),
        "fineweb_char_duplicates_ratio": repeats_in(lines)[1] / len(text.replace("\n", "")),
        "fineweb_new_line_ratio": text.count("\n") / len(words),
    }


def test_the_measures_equal_those_of_plain_python():
    rng = random.Random(0)
    vocabulary = ["a", "an", "Öl", "ferry", "harbours", "слово", "x" * 17, "x" * 18, "y" * 40]
    for _ in range(60):
        words = rng.sample(vocabulary, rng.randint(2, 9))
        lines = [" ".join(rng.choices(words, k=rng.randint(2, 14))) for _ in range(12)]
        ends = rng.choices(["\n", "\n\n", "\n\n\n", " "], k=rng.randint(2, 30))
        text = "".join(rng.choice(lines) + end for end in ends).strip()
        for name, measure in plain_measures(text).items():
            presets = [name.partition("_")[0]]
            assert not reason_for(text, presets, only(**{name: measure + 1e-9})), (name, text)
            assert not measure or reason_for(text, presets, only(**{name: measure - 1e-9}))


def test_c4_keeps_the_lines_that_plain_python_keeps():
    rng = random.Random(1)
    pieces = [*"[]1 . \té?", "[2]", "edit", " word ", "w" * 20, "JavaScript", "use cookies", "use "]
    lines = ["".join(rng.choices(pieces, k=rng.randrange(25))) + "." for _ in range(3000)]

    def cleaned(line):
        words, line = line.split(), re.sub(r"\[(\d*|edit)\]", "", line.strip())
        passes = len(words) >= 3 and max(map(len, words)) <= 30 and not line.endswith("...")
        return line.strip() * (passes and not re.search("JavaScript|use cookies", line))

    limits = thresholds_of(["c4_max_word_length=30", "c4_min_num_sentences=off"])
    assert judge(lines, ["c4"], limits) == (list(map(cleaned, lines)), {})


@pytest.mark.parametrize("limits", [DEFAULTS, ALL_OFF, only(c4_min_num_sentences=2)])
def test_any_text_gets_one_verdict_whatever_its_neighbors(limits):
    rng = random.Random(2)
    pieces = [*"\n\n\r\0 .'’[]{#-…。中กั😀\u2028\U0010ffff", "...", "s", "lorem ", "ipsum", *LINES]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(40))) for _ in range(400)]
    texts += samples.damaged([STORY], seed=2, copies=100)
    order = np.array(rng.sample(range(len(texts)), 400))
    out, drops = apply_quality(Texts.of(texts).select(order), PRESETS, limits, [""] * len(order))
    verdicts = {index: rest for index, *rest in drops}
    assert len(verdicts) == len(drops) and {reason for _, reason, _ in drops} <= set(REASONS)
    for place, number in enumerate(order):
        alone, own = apply_quality(Texts.of([texts[number]]), PRESETS, limits, [""])
        assert (alone[0], [*own[0][1:]] if own else None) == (out[place], verdicts.get(place))
        assert not own or out[place] == texts[number]


@pytest.fixture(scope="module")
def answers(data):
    """Each set of English documents, with what datatrove makes of them under each preset."""
    pages = [text for language, text in samples.crawl_pages(data) if language == "eng"]
    articles = samples.wiki_articles(data)
    sets = {
        "crawl": pages,
        "wiki": articles,
        "damaged crawl": samples.damaged(pages, seed=0, copies=8),
        "damaged wiki": samples.damaged(articles, seed=0, copies=2),
    }
    pins = re.findall(r"^(?:datatrove|spacy)==.*", (ROOT / "constraints.txt").read_text(), re.M)
    return {
        name: (texts, recorded_oracle("datatrove_quality", {"texts": texts, "pins": pins}))
        for name, texts in sets.items()
    }


@pytest.mark.parametrize("presets", [*PRESETS, ",".join(PRESETS)])
@pytest.mark.parametrize("name", ["crawl", "wiki", "damaged crawl", "damaged wiki"])
@pytest.mark.parametrize("language", ["en", ""])
def test_the_presets_agree_with_datatrove(answers, name, presets, language):
    texts, verdicts = answers[name][0], answers[name][1][presets]
    out, drops = judge(texts, presets.split(","), language=language)
    dropped = {at for at, verdict in enumerate(verdicts) if isinstance(verdict, str)}
    kept = set(range(len(texts))) - dropped
    both_drop, both_keep = dropped & set(drops), kept - set(drops)
    same_text = sum(zlib.crc32(out[at].encode()) == verdicts[at] for at in both_keep)
    print(f"Drops {len(both_drop)}/{len(dropped)}, keeps {len(both_keep)}/{len(kept)}, {same_text}")
    assert len(both_drop) >= 0.95 * len(dropped)
    assert len(both_keep) >= 0.98 * len(kept)
    assert same_text >= 0.9 * len(both_keep)


def test_thresholds_are_parsed():
    items = ["gopher_min_doc_words = 2e1", "c4_filter_policy=OFF", "fineweb_new_line_ratio=off", ""]
    assert thresholds_of(items) == Thresholds(
        gopher_min_doc_words=20, c4_filter_policy=False, fineweb_new_line_ratio=None
    )


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("gopher_min_doc_words", "must be NAME=VALUE"),
        ("gopher_min_words=3", "Did you mean gopher_min_doc_words"),
        ("gopher_min_doc_words=2.5", "a whole number"),
        ("gopher_dup_line_frac=30", "from 0 to 1,"),
        ("gopher_dup_line_frac=nan", "from 0 to 1,"),
        ("c4_filter_policy=3", "on or off"),
        ("c4_filter_policy=on c4_filter_policy=off", "two values"),
        ("gopher_max_doc_words=10", "no document could pass"),
    ],
)
def test_a_wrong_threshold_is_explained(items, message):
    with pytest.raises(ShardmillError, match=message):
        thresholds_of(items.split())


def test_the_manual_names_every_reason_and_gives_every_default():
    page = (ROOT / "docs" / "reference" / "quality.md").read_text(encoding="utf-8")
    assert [reason for reason in REASONS if f"`{reason}`" not in page] == []
    for name, default in dataclasses.asdict(DEFAULTS).items():
        assert f"`{name}` | {'on' if default is True else format(default, 'g')} |" in page
