"""Files of rows in every format, as libraries write them and as people save them."""

import csv
import gzip
import io
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardmill import ShardmillError, files
from shardmill.readers import chunks, text_files
from shardmill.readers.tabular.columns import LABEL, A, B, ColumnRequest
from shardmill.readers.tabular.row_files import open_rows

HEADER = ("id", "text", "label")
ROWS = [
    ("1", "Café, crème; thé", "good"),
    ("2", 'She said "no"\nand left', "bad"),
    ("3", "plain", "good"),
]
CLEAN = [row[1:] for row in ROWS]
ALPHABET = [*'ab ,;\t|"\\{}[]:é中😀', "\n", '""', "\r\n"]


def delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def objects(rows, header=HEADER):
    return [dict(zip(header, row, strict=True)) for row in rows]


def json_lines(rows, **options):
    return "".join(json.dumps(row, **options) + "\n" for row in objects(rows))


def parquet(rows):
    stream = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(objects(rows)), stream)
    return stream.getvalue()


CSV = delimited([HEADER, *ROWS])
FORMS = {
    "csv": CSV,
    "tsv": delimited([HEADER, *ROWS], delimiter="\t"),
    "semicolons": delimited([HEADER, *ROWS], delimiter=";"),
    "all quoted": delimited([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "crlf": delimited([HEADER, *ROWS], lineterminator="\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last newline": CSV.rstrip(),
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "utf-16 unmarked": CSV.encode("utf-16-be"),
    "windows-1252": CSV.encode("cp1252"),
    "title": "Reviews, labelled\n\n" + CSV,
    "padded title": "Reviews,,\n,,\n" + CSV,
    "separator hint": "sep=;\n" + delimited([HEADER, *ROWS], delimiter=";"),
    "empty rows": delimited([HEADER, (), ROWS[0], ("", "", ""), *ROWS[1:], ()]),
    "header case": delimited([("ID", " Text ", "LABEL"), *ROWS]),
    "empty columns": delimited([(*row, "", "") for row in (HEADER, *ROWS)]),
    "json lines": json_lines(ROWS),
    "json lines in utf-16": json_lines(ROWS, ensure_ascii=False).encode("utf-16"),
    "json array": json.dumps(objects(ROWS)),
    "indented json array": json.dumps(objects(ROWS, ("Id", "Text", "Label")), indent=2),
    "indented objects": json_lines(ROWS, indent=2),
    "parquet": parquet(ROWS),
}


@pytest.fixture
def read(tmp_path):
    """Returns a file's rows, and the line and reason of each drop."""

    def read(content, names=(), **known):
        path = tmp_path / "rows"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        source = open_rows(*files.describe([str(path)]), ColumnRequest(dict(names), **known))
        source = type(source)(**vars(source) | source.detect_options())
        found, dropped = [], []
        for chunk in source.chunks():
            if chunk.offset is not None:
                assert path.read_bytes()[chunk.offset :].startswith(chunk.data)
            rows = source.parse(chunk.data, chunk.line)
            columns = (rows.columns[r].strings() for r in (A, B, LABEL) if r in rows.columns)
            found += zip(*columns, strict=True)
            dropped += [(remark.line, remark.reason) for remark in rows.dropped]
        return found, sorted(dropped)

    return read


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzipped"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_rows(read, form, packed):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    assert read(gzip.compress(content) if packed else content) == (CLEAN, [])


@pytest.mark.parametrize("seed", range(40))
def test_what_the_standard_writers_write_is_read_back_wherever_blocks_end(read, seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", rng.randint(30, 200))
    rows = [
        (str(n), "".join(rng.choices(ALPHABET, k=rng.randint(0, 8))), rng.choice("xy"))
        for n in range(40)
    ]
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = rng.choice(["\n", "\r\n"])
    for content in (
        *(
            delimited([HEADER, *rows], delimiter=mark, quoting=quoting, lineterminator=ending)
            for mark in ",;\t"
        ),
        delimited([HEADER, *rows]).encode("utf-16"),
        json_lines(rows, ensure_ascii=False),
        json.dumps(objects(rows), indent=rng.choice([None, 1]), ensure_ascii=seed % 2),
        parquet(rows),
    ):
        assert read(content) == ([row[1:] for row in rows], [])


@pytest.mark.parametrize("seed", range(60))
def test_a_damaged_file_gives_rows_or_one_message(read, seed):
    rng = random.Random(seed)
    for form in ("csv", "tsv", "json lines", "json array", "utf-16", "parquet"):
        content = bytearray(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
        for _ in range(3):
            at = rng.randrange(len(content))
            content[at : at + rng.randint(0, 2)] = [rng.choice(b'",\t\n\\{}[]\xff\x00')]
        try:
            rows, _ = read(bytes(content))
        except ShardmillError as error:
            assert "rows" in str(error)  # It names the file.
        else:
            assert all(len(row) == 2 for row in rows)


def test_a_tsv_file_that_was_written_without_quoting_keeps_its_quotes(read):
    texts = ['"Stop', 'he said "no" twice', 'the end"', '"Whole"', 'a 5" nail']
    content = "text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts)
    assert read(content) == ([(text, "1") for text in texts], [])


def test_a_stray_quote_in_a_csv_file_swallows_no_row(read):
    content = 'text,label\n"open,1\nb,0\n"c, d",1\n'
    assert read(content) == ([('"open', "1"), ("b", "0"), ("c, d", "1")], [])


def test_drops_have_the_line_on_which_their_row_starts(read):
    content = 'text,label\n"a\nb",1\nshort\n\nc,1,extra\ntext,label\nd,0\n'
    dropped = [(4, "wrong_field_count"), (6, "wrong_field_count"), (7, "repeated_header")]
    assert read(content) == ([("a\nb", "1"), ("d", "0")], dropped)


@pytest.mark.parametrize("header", ["", "kind\tfirst\tsecond\n", "0\t1\t2\n"])
def test_columns_by_number_skip_only_a_real_header(read, header):
    content = header + "1\ta\tb\n0\tc\td\n1\te\tf\n"
    places = {A: 2, B: 1, LABEL: 0}
    names = {role: str(place) for role, place in places.items()}
    rows = [("b", "a", "1"), ("d", "c", "0"), ("f", "e", "1")]
    assert read(content, names, places=places) == (rows, [])


def test_json_values_are_read_as_written_and_bad_lines_are_counted(read):
    lines = [
        '{"text": 12345678901234567890, "label": true}',
        '{"text": "cut',
        '{"label": 1}',
        '{"text": ["a"], "label": 1}',
        "[1]",
        '{"text": "b", "label": null}',
        '{"text": "c", "label": ' + "[" * 100_000,
    ]
    rows, dropped = read("\n".join(lines))
    assert rows == [("12345678901234567890", "true"), ("b", "")]
    reasons = ["invalid_json", "missing_field", "nested_field", "invalid_json", "invalid_json"]
    assert dropped == list(zip([2, 3, 4, 5, 7], reasons, strict=True))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(objects(ROWS), indent=1)[:-20], "line 12: the file is cut short"),
        ('[{"text": ' + "[" * 500, "nested over 100 deep"),
        (gzip.compress(CSV.encode())[:-12], "incomplete gzip file"),
        (parquet(ROWS)[:-12], "cannot be read as Parquet"),
        (parquet([("1", ["a"], "x")]), "not one value for each row"),
        (b"PK\x03\x04rest", "save it as text or CSV"),
        ("text,text,label\na,b,1\n", "2 columns named 'text'"),
        ("text,label\n" + "a" * 3000 + ",1\n", "line 2: the row is over the limit"),
    ],
    ids=lambda value: "" if len(value) > 40 or isinstance(value, bytes) else value,
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, content, message, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 500)
    monkeypatch.setattr(chunks, "MAX_ROW_BYTES", 1000)
    with pytest.raises(ShardmillError, match=message):
        read(content)


def test_a_quote_that_is_never_closed_is_text_however_much_follows(read, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 500)
    for module in ("chunks", "tabular.delimited"):
        monkeypatch.setattr(f"shardmill.readers.{module}.MAX_ROW_BYTES", 1000)
    assert read('text,label\n"a,1\n' + "b,0\n" * 999) == ([('"a', "1"), *[("b", "0")] * 999], [])


def test_semicolons_win_over_decimal_commas_although_a_row_has_one_too_many(read):
    known = {"places": {A: 0, LABEL: 1}, "regression": True}
    found = read("a;1,5\n" * 9 + "b;c;2,5\n", {A: "0", LABEL: "1"}, **known)
    assert found == ([("a", "1,5")] * 9, [(10, "wrong_field_count")])


def test_a_row_that_an_unquoted_comma_shifted_is_dropped(read):
    found = read("text,label,note\na,1,\ngood, really,1,\nb,0,x\n")
    assert found == ([("a", "1"), ("b", "0")], [(3, "wrong_field_count")])


def test_one_line_in_windows_1252_garbles_no_other(read):
    content = b"text,label\nit\x92s,0\n" + b"a,0\n" * 70_000 + "café 日本,1\n".encode()
    rows, _ = read(content)
    assert (rows[0], rows[-1]) == (("it’s", "0"), ("café 日本", "1"))


@pytest.mark.parametrize("others", [[], ["Never again", "Bad, bad, bad"]])
def test_lines_of_prose_keep_their_commas(read, others):
    lines = ["Great film, loved it", "Slow, but worth it", "Fine, I guess", *others]
    known = {"places": {A: 0}, "labelled": False}
    assert read("\n".join(lines), {A: "0"}, **known) == ([(line,) for line in lines], [])
    assert read("Body,id\na,1\nb,2\n", {A: "0"}, likely_names=("Body",), **known)[0] == [
        ("a",),
        ("b",),
    ]
