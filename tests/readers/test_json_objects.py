"""The quick decoders, beside Python's own."""

import json
import random

import pytest

from shardmill import ShardmillError, files
from shardmill.readers.json_objects import parse_json
from shardmill.tasks.nq.reader import NqFile
from shardmill.tasks.squad.reader import SquadFile
from tests.questions import page, qa

SCALARS = r"""0 -0 -0.0 1.0 0.1 1e2 1E-400 1e999 9007199254740993 -9223372036854775809
123456789012345678901234567890 01 1. NaN -Infinity true null "" "é" "\u00e9" "\ud83d\ude00"
"\ud83d" "\x" "a\/b" "\u0000" 'a'""".split()  # noqa: SIM905


def any_json(rng, depth=0):
    if depth == 3 or rng.random() < 0.4:
        return rng.choice([*SCALARS, '"\t"', '"\udc80"', ""])
    members = [any_json(rng, depth + 1) for _ in range(rng.randrange(3))]
    if rng.random() < 0.5:
        return f"[{', '.join(members)}]"
    return "{" + ",".join(f'"{rng.choice("ab")}":{member}' for member in members) + "}"


def outcome(decode, source):
    try:
        return repr(decode(source))
    except json.JSONDecodeError as error:
        return error.msg, error.pos


def test_every_value_and_every_fault_is_as_python_reads_it():
    rng, decode = random.Random(0), json.JSONDecoder(strict=False).decode
    sources = [any_json(rng) for _ in range(10_000)]
    assert [one for one in sources if outcome(parse_json, one) != outcome(decode, one)] == []


def test_a_nested_object_ends_where_it_does_whatever_its_strings_hold(tmp_path):
    rng, pieces = random.Random(0), ['"', "\\", "}", '{"context": ', "é", "a" * 7, "a" * 16]
    texts = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2000)]
    paragraphs = [{"context": text, "qas": [qa("a", text)]} for text in texts]
    (path := tmp_path / "squad").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    found = SquadFile.open(*files.describe([str(path)])).parse(path.read_bytes(), 1)
    assert [(one.context, one.text) for one in found.inputs] == list(zip(texts, texts, strict=True))


def test_joined_files_may_have_a_bom_where_a_chunk_starts(tmp_path):
    row = "\ufeff" + json.dumps({"context": "a b", **qa("q", "Which?")}) + "\n"
    (path := tmp_path / "squad").write_text(f"{row}\xa0\n{row}")
    found = SquadFile.open(*files.describe([str(path)])).parse(path.read_bytes(), 7)
    assert ([one.line for one in found.inputs], found.dropped) == ([7, 9], [])


def test_a_key_that_is_null_is_not_listed_as_given(tmp_path):
    (path := tmp_path / "squad").write_text('{"context": null, "question": "Who?"}')
    with pytest.raises(ShardmillError, match=r"has no 'context', only 'question'\."):
        SquadFile.open(*files.describe([str(path)]))


def test_an_original_page_reads_alike_with_either_decoder(tmp_path):
    simple = page(1, "<P> café falls </P>", long=0)
    tokens = [
        {"token": word, "html_token": word[0] == "<", "start_byte": 9 * n, "end_byte": 9 * n + 5}
        for n, word in enumerate(simple.pop("document_text").split())
    ]
    original = simple | {"document_tokens": tokens, "document_html": "<p>"}
    lacking = original | {"document_tokens": [{"html_token": False}]}
    rows = (original, original | {"score": float("nan")}, lacking)
    (path := tmp_path / "pages").write_text("\n".join(map(json.dumps, rows)))
    found = NqFile.open(*files.describe([str(path)])).parse(path.read_bytes(), 1)
    assert [(remark.reason, remark.line) for remark in found.dropped] == [("missing_field", 3)]
    for one in found.inputs:
        assert one.words.strings() == ["<P>", "café", "falls", "</P>"]
        assert one.html.tolist() == [True, False, False, True]
        assert one.byte_spans.tolist() == [[0, 5], [9, 14], [18, 23], [27, 32]]
