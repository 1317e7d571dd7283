import gzip

import numpy as np
import pytest

import shardmill
from shardmill.readers import text_files
from shardmill.tasks.nq.examples import ANSWER_TYPES, MARKERS
from tests.questions import json_lines, page, pages_in, words_of
from tests.support import contents_of, dropped_in, manifest_of, parse_records, records_of

TABLE = "<Table> <Tr> <Td> c </Td> </Tr> <Tr> <Td> d e </Td> </Tr> </Table>"


def labels_of(folder, split="train"):
    """The type and the text of each window's label."""
    records, pieces = records_of(folder, split), shardmill.load_tokenizer(folder).pieces
    names = ("input_ids", "start_positions", "end_positions", "answer_types")
    return [
        (ANSWER_TYPES[kind], " ".join(pieces[n] for n in ids[first : last + 1]))
        for ids, first, last, kind in zip(*(records[name] for name in names), strict=True)
    ]


def test_a_page_is_its_candidates_after_their_markers(ask):
    one = page(
        7, "<P> a [Q] </P>", "<P> </P>", TABLE, "<H2> f </H2>", "<P> g </P>", question="a b c"
    )
    folder = ask(dev=[one], nq=True, max_query_length=3)
    records, tokenizer = records_of(folder, "dev"), shardmill.load_tokenizer(folder)
    shown = " ".join(tokenizer.pieces[n] for n in records["input_ids"][records["input_mask"] > 0])
    assert shown == (
        "[CLS] [Q] a b [SEP] [ContextId=-1] [NoLongAnswer] [ContextId=0] [Paragraph=1] a [ q ] "
        "[ContextId=2] [Table=1] c d e [ContextId=5] [Other=1] f "
        "[ContextId=6] [Paragraph=2] g [SEP]"
    )
    assert manifest_of(folder)["added_tokens"] == list(MARKERS)
    again = ask(dev=[one], nq=True, max_query_length=3, tokenizer=folder)
    assert manifest_of(again)["added_tokens"] == []
    np.testing.assert_equal(records_of(again, "dev"), records)


def test_each_type_of_answer_gets_its_span(ask):
    blocks = ("<P> a b </P>", TABLE)
    pages = [
        page(2**63 - 1, *blocks, long=0, yes_no="YES"),
        page(-(2**63), *blocks, long=1, yes_no="no"),
        page("3", *blocks, long=1, short=[(13, 14), (7, 8)]),
        page(2**53 + 1, *blocks, long=0),
        page(5, *blocks),
    ]
    folder = ask(pages, nq=True, include_unknowns=1)
    assert labels_of(folder) == [
        ("YES", "a b"),
        ("NO", "c d e"),
        ("SHORT", "c d e"),
        ("LONG", "a b"),
        ("UNKNOWN", "[CLS]"),
    ]
    assert records_of(folder)["example_id"].tolist() == [int(one["example_id"]) for one in pages]


def test_an_answer_in_a_skipped_candidate_never_labels_other_text(ask):
    blocks = ("<P> a b </P>", TABLE, "<P> f </P>")
    pages = [page(1, *blocks, long=3), page(2, *blocks, long=4, short=[(18, 19)])]
    folder = ask(pages, pages, nq=True, max_contexts=3, include_unknowns=1)
    assert labels_of(folder) == [("LONG", "d e")]
    assert labels_of(folder, "dev") == [("LONG", "d e"), ("UNKNOWN", "[CLS]")]
    train, dev = manifest_of(folder)["splits"].values()
    assert (train["repaired"], dev["repaired"]["answer_not_placed"]) == ({"nested_candidate": 1}, 1)
    (note,) = dropped_in(folder)
    assert (note["reason"], note["id"], note["line"]) == ("answer_in_skipped_candidate", "2", 2)


def test_byte_offsets_count_utf_8(ask):
    one, at, tokens = page(1, "<P> 東京 é b c </P>", long=0), 0, []
    for word in one.pop("document_text").split():
        size = len(word.encode())
        flags = {"token": word, "html_token": word[0] == "<"}
        tokens.append({**flags, "start_byte": at, "end_byte": at + size})
        at += size + 1
    one["annotations"][0]["short_answers"] = [{"start_byte": 14, "end_byte": 15}]
    assert labels_of(ask([{**one, "document_tokens": tokens}], nq=True)) == [("SHORT", "b")]


def test_empty_windows_are_sampled_by_the_seed_and_the_page(ask):
    text = f"<P> {'a ' * 300}b </P>"
    pages = [
        page(n, text, **({"long": 0, "short": [(301, 302)]} if n % 2 else {})) for n in range(60)
    ]
    settings = {"nq": True, "max_seq_length": 32}
    every = records_of(ask(pages, include_unknowns=1, **settings))["answer_types"]
    folder = ask(pages, include_unknowns=0.1, **settings)
    kept, train = records_of(folder), manifest_of(folder)["splits"]["train"]
    assert np.sum(kept["answer_types"] > 0) == np.sum(every > 0) == 30
    assert np.sum(kept["answer_types"] == 0) / np.sum(every == 0) == pytest.approx(0.1, abs=0.03)
    assert train["dropped"] == {"not_sampled": 60 - len(set(kept["example_id"]))}

    def drawn(pages, **more):
        records = records_of(ask(pages, include_unknowns=0.1, **settings, **more))
        return set(zip(records["example_id"], records["unique_ids"], strict=True))

    assert drawn(pages) == drawn(pages[::-1]) != drawn(pages, random_seed=1)


def test_a_gzipped_file_gives_the_same_bytes_from_many_chunks(ask, monkeypatch):
    text = json_lines(page(number, f"<P> {'a ' * number}b </P>", long=0) for number in range(30))
    plain = ask(text, text, nq=True)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 3000)
    packed = gzip.compress(text.encode())
    assert contents_of(ask(packed, packed, nq=True)) == contents_of(plain)


@pytest.mark.parametrize("kind", ["bert", "albert"])
def test_the_real_pages_labels_decode_to_the_annotated_text(ask, data, request, kind):
    paths = sorted((data / "nq").glob("*.jsonl"))
    folder = ask(dev_file=paths, nq=True, tokenizer=request.getfixturevalue(kind))
    records, tokenizer = records_of(folder, "dev"), shardmill.load_tokenizer(folder)
    pages, found = {int(one["example_id"]): one for one in pages_in(*paths)}, {}
    for row in np.flatnonzero(records["answer_types"]):
        span = slice(records["start_positions"][row], records["end_positions"][row] + 1)
        places, name = records["token_map"][row, span], records["example_id"][row]
        found[name] = " ".join(words_of(pages[name])[places[0] : places[-1] + 1])
        assert records["input_ids"][row, span].tolist() == tokenizer.encode(found[name]).ids
    annotated = {
        name: " ".join(words_of(one)[short["start_token"] : short["end_token"]])
        for name, one in pages.items()
        for short in one.get("annotations", [{}])[0].get("short_answers", [])
    }
    assert found == annotated and len(found) == 3
    assert set(records["example_id"]) == set(pages)


def test_the_records_are_those_of_the_baseline(ask, data, bert, tmp_path):
    """Its vocabulary is BERT's with markers in unused slots, which are put back here."""
    with open(bert) as lines:
        pieces = lines.read().splitlines()
    kinds = [f"[{kind}={n}]" for kind in ("Paragraph", "Table", "List") for n in range(1, 51)]
    pieces[104], pieces[107] = "[Q]", "[NoLongAnswer]"
    pieces[109:311] = [*kinds, *(f"[ContextId={n}]" for n in range(-1, 51))]
    (tmp_path / "vocab-nq.txt").write_text("\n".join(pieces))
    folder = ask(
        test=data / "nq" / "simplified-test.jsonl",
        nq=True,
        tokenizer=tmp_path / "vocab-nq.txt",
        max_seq_length=384,
    )
    manifest, ours = manifest_of(folder), records_of(folder, "test")
    names = ("input_ids", "input_mask", "segment_ids", "unique_ids", "token_map")
    features = {name: manifest["splits"]["test"]["features"][name] for name in names}
    theirs = parse_records([data / "tfrecord" / "nq" / "eval.tf_record"], features)
    rows = np.isin(theirs["unique_ids"], ours["unique_ids"])
    np.testing.assert_equal({n: ours[n] for n in names}, {n: theirs[n][rows] for n in names})
    assert (manifest["added_tokens"], manifest["tokenizer"]["vocab_size"]) == ([], len(pieces))


def test_a_page_with_broken_annotations_is_dropped_only_from_training(ask):
    pages = [page(1, "<P> a </P>", long=0), page(2, "<P> a </P>", long=0, short=[(1, 9)])]
    train, dev = manifest_of(ask(pages, pages, nq=True))["splits"].values()
    assert (train["dropped"], dev["inputs_used"]) == ({"bad_span": 1}, 2)
