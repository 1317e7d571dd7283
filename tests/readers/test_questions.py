import gzip
import json
import random
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardmill import ShardmillError, files
from shardmill.readers import object_files, text_files
from shardmill.tasks.nq.reader import NqFile
from shardmill.tasks.squad.reader import SquadFile
from tests.questions import flat, json_lines, page, pages_in, qa, questions_in, squad

SAMPLE = squad(
    ("Café au lait.", qa("a", "What?", ("lait", 8)), qa("b", "Où?", ("Café", 0), ("au", 5))),
    ('Say "context": {here}.', qa("c", "Where?", ("here", 16))),
)


@pytest.fixture
def read(tmp_path):
    def read(content, kind=SquadFile):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = kind.open(*files.describe([str(path)]))
        parts = [source.parse(chunk.data, chunk.line) for chunk in source.chunks()]
        return [one for part in parts for one in part.inputs], [d for p in parts for d in p.dropped]

    return read


def essence(read):
    return [(q.id, q.text, q.context, [(a.text, a.start) for a in q.answers]) for q in read]


def expected(whole):
    return [
        (q["id"], q["question"], q["context"], [tuple(a.values()) for a in q["answers"]])
        for q in questions_in(whole)
    ]


def as_parquet(rows):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows), sink)
    return sink.getvalue().to_pybytes()


PLAIN = json.dumps(SAMPLE, ensure_ascii=False)
FORMS = {
    "one line": PLAIN,
    "indented, with CRLF and a BOM": "\ufeff" + json.dumps(SAMPLE, indent=1).replace("\n", "\r\n"),
    "UTF-16": PLAIN.encode("utf-16"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode()),
    "capital keys": PLAIN.replace('{"context"', '{"Context"').replace('"qas"', '"QAS"'),
    "a list of articles": json.dumps(SAMPLE["data"]),
    "a paragraph on each line": json_lines(SAMPLE["data"][0]["paragraphs"]),
    "flat lines": "\n" + json_lines(flat(SAMPLE)).replace("\n", "\r\n\r\n"),
    "a flat array": json.dumps(flat(SAMPLE), indent=2),
    "flat rows under data": json.dumps({"version": "1", "data": flat(SAMPLE)}),
    "Parquet": as_parquet(flat(SAMPLE)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_questions(read, form):
    found, dropped = read(FORMS[form])
    assert (essence(found), dropped) == (expected(SAMPLE), [])


def test_random_files_read_as_json_reads_them_however_they_are_cut(read, monkeypatch):
    rng = random.Random(0)

    def text():
        return "".join(rng.choices(['"', "\\", "{", "]", '"qas":', "é", "\n", " ", "a"], k=6)) + "x"

    for _ in range(60):
        monkeypatch.setattr(text_files, "BLOCK_BYTES", rng.choice([150, 400, 5000]))
        articles = [
            squad(*((text(), *(qa(text(), text(), (text(), 1)) for _ in "ab")) for _ in "abc"))
            for _ in range(rng.randint(1, 3))
        ]
        whole = {
            "data": [one["data"][0] | {"title": text()} for one in articles],
            "version": text(),
        }
        written = json.dumps(whole, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5)
        found, _ = read(written)
        assert essence(found) == expected(whole)
        if "\n " in written:
            assert all('"context"' in written.split("\n")[one.line] for one in found)
        with pytest.raises(ShardmillError):
            read(written[: rng.randrange(len(written))])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: the file is empty"),
        ("id,question\n1,why\n", "line 1: the file does not start as JSON does"),
        ('{"data": []}', "it has no questions"),
        ('{"text": "a", "label": 1}\n', "line 1 has no 'context', only 'text', 'label'"),
        (PLAIN[:-3], "line 1: the file is cut short"),
        (json.dumps(SAMPLE, indent=1).replace("Test", 'Te"st'), "line 4: a quote is not closed"),
        (json.dumps(SAMPLE, indent=1).replace(": 16", ": 16;"), r"line \d\d: it is not JSON"),
        ('{"data": ' + "[" * 100_000, "nested over 100 deep"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused_with_its_line(read, content, message):
    with pytest.raises(ShardmillError, match=message):
        read(content)


def test_squad_given_as_natural_questions_is_told_which_keys_it_lacks(read):
    with pytest.raises(ShardmillError, match="no object has any of the keys 'question_text'"):
        read(PLAIN, NqFile)


def test_an_object_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(object_files, "MAX_OBJECT_BYTES", 1 << 20)
    with pytest.raises(ShardmillError, match=r"line 4: .* limit of 1 MiB"):
        read(json_lines([*flat(SAMPLE), {"context": "a" * (5 << 20)}]))


def test_a_bad_line_is_counted_and_the_rest_are_read(read):
    first, *others = json_lines(flat(SAMPLE)).splitlines(keepends=True)
    found, dropped = read("".join([first, '{"id": "cut\n', "[1]\n", *others]))
    assert [one.line for one in found] == [1, 4, 5]
    assert [remark[:2] for remark in dropped] == [("invalid_json", 2), ("invalid_json", 3)]


def test_tags_in_simplified_pages_are_those_that_the_original_flags(read, data):
    from natural_questions.text_utils import simplify_nq_example

    path = data / "nq" / "original.jsonl"
    originals, _ = read(path.read_bytes(), NqFile)
    simplified, _ = read(json_lines(map(simplify_nq_example, pages_in(path))), NqFile)
    for original, simple in zip(originals, simplified, strict=True):
        assert original.html.tolist() == simple.html.tolist()
        assert original.id == simple.id and int(simple.id) < -(2**53)


def test_a_page_that_cannot_be_read_is_counted_with_its_id(read):
    good = page(1, "<P> a\xa0b c </P>", long=0)
    bad = [
        {**good, "example_id": 2, "document_text": "a"},
        {**good, "example_id": 3, "long_answer_candidates": [7]},
        {**good, "example_id": 4.0e18},
    ]
    (found,), dropped = read(json_lines([good, *bad]), NqFile)
    assert found.words.strings() == ["<P>", "a\xa0b", "c", "</P>"]
    reasons = [(remark.reason, remark.line, remark.id) for remark in dropped]
    assert reasons == [("bad_span", 2, "2"), ("missing_field", 3, "3"), ("bad_id", 4, None)]


def test_a_gzipped_file_of_long_pages_is_never_held_whole(tmp_path):
    one = page(0, "<P> rain </P>", long=0) | {"document_html": "<p>" * 100_000}
    path = tmp_path / "pages.gz"
    path.write_bytes(gzip.compress(json_lines([one] * 20).encode()) * 20)  # 120 MB
    tracemalloc.start()
    try:
        source = NqFile.open(*files.describe([str(path)]))
        count = sum(len(source.parse(chunk.data, 1).inputs) for chunk in source.chunks())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 400 and peak < 20e6


def test_fields_of_another_shape_are_not_read_as_empty(read):
    row = flat(SAMPLE)[0]
    changes = [
        {"context": ["One.", "Two."]},
        {"question": {"0": "Who?"}},
        {"answers": {"texts": ["lait"], "answer_start": [8]}},
        {"answers": {"text": [""], "answer_start": [-1]}},
    ]
    found, dropped = read(json_lines(row | change for change in changes))
    assert [remark.reason for remark in dropped] == ["nested_field"] * 2
    assert [one.answers for one in found] == [None, []]


def test_candidates_may_each_spell_their_keys_and_numbers_another_way(read):
    listed = [
        {"start_token": 0, "end_token": 3, "top_level": True},
        {"Start Token": "1", "END_TOKEN": 2.0, "Top_Level": "false"},
        {"start_token": 1, "end_token": 3, "start_byte": 2**62},
    ]
    (found,), _ = read(
        json_lines([page(1, "<P> a </P>") | {"long_answer_candidates": listed}]), NqFile
    )
    assert found.candidates.tolist() == [[0, 3, -1, -1], [1, 2, -1, -1], [1, 3, -1, -1]]
    assert found.top_level.tolist() == [True, False, True]
