import codecs
import random
import sys

import pytest

from shardmill import ShardmillError
from shardmill.readers.corpora import corpus_files, windows

WINDOW = 64


@pytest.fixture
def read(read_corpus, monkeypatch):
    """Reads bytes in tiny windows. Returns the documents, their lines, and the repairs."""
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", WINDOW)

    def read(content, slice_bytes=WINDOW):
        found = read_corpus(content, slice_bytes, input_format="sentences")
        assert found.largest <= 3 * WINDOW
        return found.documents, found.lines, found.remarks

    return read


def plainly(text):
    """The reference's way: line by line from the top."""
    documents, lines, fresh = [], [], True
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            if fresh:
                documents.append([])
                lines.append(number)
            documents[-1].append(line.strip())
        fresh = not line.strip()
    return documents, lines


@pytest.mark.parametrize("seed", range(30))
def test_any_slicing_finds_the_documents_of_a_plain_reading(read, seed):
    rng = random.Random(seed)
    parts = []
    for _ in range(rng.randint(0, 40)):
        lines = (
            "".join(rng.choices("ab é中😀", k=rng.randint(1, 4))) for _ in range(rng.randint(1, 2))
        )
        parts += ["\n".join(lines), rng.choice(["\n\n", "\n \n", "\r\n\r\n", "\n\u3000\n\n"])]
    text = "".join(parts[: len(parts) - rng.randint(0, 1)])
    for slice_bytes in (1, 3 * WINDOW, 10**6):
        assert read(text.encode(), slice_bytes) == (*plainly(text), {})


@pytest.mark.parametrize("seed", range(30))
def test_cuts_lose_nothing_and_are_the_same_for_any_slicing(read, seed):
    rng = random.Random(seed)
    weights = [30, 10, 10, rng.choice([0, 1, 9]), rng.choice([0, 1, 4])]
    text = "".join(rng.choices("a中😀 \n", weights, k=600))
    content = text.encode(rng.choice(["utf-8", "utf-16"]))
    documents, _, repairs = result = read(content)
    assert result == read(content, 10**6)
    assert "".join(map("".join, documents)).replace(" ", "") == "".join(text.split())
    assert "invalid_utf8" not in repairs
    assert len(documents) <= len(plainly(text)[0]) + len(repairs.get("document_cut", []))


def test_a_long_document_is_cut_at_a_line_and_a_long_line_at_a_space(read):
    documents, _, repairs = read(b"one two\n" * 30)
    assert {line for document in documents for line in document} == {"one two"}
    assert (len(documents), list(repairs), len(repairs["document_cut"])) == (4, ["document_cut"], 3)
    documents, _, repairs = read(b"seventy " * 30)
    assert {word for (line,) in documents for word in line.split()} == {"seventy"}
    assert repairs["line_cut"] == [1, 1, 1]


def test_a_blank_line_is_whatever_python_strips():
    spaces = [chr(code) for code in range(sys.maxunicode) if chr(code).isspace()]
    assert all(windows.BEFORE_BLANK_LINE.match(f"\n{space}\n".encode()) for space in spaces)
    assert not windows.BEFORE_BLANK_LINE.match("\n\u200b\n".encode())


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(read, codec, newline):
    text = "Né.\n“Ok”\n\n" * 20
    documents, lines, repairs = read(text.replace("\n", newline).encode(codec))
    assert (documents, lines) == plainly(text)
    filled = [number for number in range(1, 61) if number % 3]
    assert repairs == ({"windows_1252": filled} if codec == "cp1252" else {})


def test_invalid_bytes_are_removed_and_their_lines_counted(read):
    content = "né\n".encode() + b"a\xffb\n\xff\nc\xe4\xb8\n\nd\n"
    assert read(content) == ([["né", "ab", "", "c"], ["d"]], [1, 6], {"invalid_utf8": [2, 3, 4]})


def test_stray_bytes_that_look_like_a_mark_do_not_make_utf_16(read):
    documents, _, repairs = read(codecs.BOM_UTF16_LE + b"plain text\nmore\n")
    assert (documents, repairs) == ([["plain text", "more"]], {"invalid_utf8": [1]})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7", "a PDF"),
        (
            "Это русский текст.\n".encode("cp1251") * 50 + "Ещё.\n".encode() * 20,
            "--encoding=cp1251",
        ),
        (random.Random(0).randbytes(5000), "is not text"),
    ],
    ids=["pdf", "joined", "binary"],
)
def test_what_is_not_readable_text_is_refused(content, message, read_corpus):
    with pytest.raises(ShardmillError, match=rf"corpus\.txt .*{message}"):
        read_corpus(content)
