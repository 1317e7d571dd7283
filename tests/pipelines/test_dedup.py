import random

import pytest

from shardmill.pipelines.read import slices as corpus_slices
from tests import corpora
from tests.corpora import LANGUAGES, documents_in, write_sources
from tests.support import contents_of, dropped_in, manifest_of, records_of, segments_of, slow


def drops_by_source(folder):
    sources = manifest_of(folder)["splits"]["train"]["stats"]["sources"]
    return {name: source["dropped"] for name, source in sources.items()}


def changed(document, rng, by_character):
    """Replaces one word or character in a hundred, and at least one."""
    joiner = "" if by_character else " "
    units = list("\n".join(document)) if by_character else " \n ".join(document).split(" ")
    places = [place for place, unit in enumerate(units) if unit != "\n"]
    for place in rng.sample(places, max(1, round(len(places) / 100))):
        units[place] = (
            chr(rng.randint(0x4E00, 0x9FA5)) if by_character else f"x{rng.random():.6f}"[::2]
        )
    return joiner.join(units).split("\n")


def test_exact_removes_every_copy_across_files_and_formats_and_nothing_else(
    pretrain, corpus, tmp_path
):
    documents = [text.split("\n") for text in corpus.texts]
    respaced = [["  ".join(document).replace(" ", "\u00a0", 1)] for document in documents[50:60]]
    alike = [["Rain falls."], ["rain falls."], ["Rainf alls."], ["फूल खिले"], ["कल मिले"]]
    source = write_sources(
        tmp_path,
        a=corpora.sentences(documents + documents[:20] + [["你好。", "再见。"]]),
        b=corpora.parquet([*alike, *respaced, *documents[:5], ["你好。再见。"]]),
    )
    folder = pretrain(None, source=source, tokenizer=corpus.vocab, dedup="exact", dev_fraction=0.3)
    assert drops_by_source(folder) == {"a": {"duplicate": 20}, "b": {"duplicate": 16}}
    splits = manifest_of(folder)["splits"]
    assert sum(split["inputs_used"] for split in splits.values()) == 306
    line = sum(len(document) + 1 for document in documents[:50]) + 1
    assert next(drop for drop in dropped_in(folder) if drop["file"] == "b") == {
        "split": "train",
        "reason": "duplicate",
        "file": "b",
        "line": 6,
        "detail": f"it is the same as a, line {line}",
    }


def test_the_first_copy_stays_and_none_is_on_both_sides(pretrain, corpus, tmp_path):
    long = [text for text in corpus.texts if len(text.split()) > 150]
    copies = [text.rpartition(" ")[0] for text in long]
    source = write_sources(tmp_path, a="\n\n".join(long), b="\n\n".join(copies + long))
    folder = pretrain(None, source=source, tokenizer=corpus.vocab, dedup="near", dev_fraction=0.5)
    assert drops_by_source(folder)["b"] == dict.fromkeys(["duplicate", "near_duplicate"], len(long))
    assert "train has no examples from b" in manifest_of(folder)["warnings"][0]
    train, dev = (
        {corpus.place(a)[0] for a, _ in segments_of(records_of(folder, split))}
        for split in ("train", "dev")
    )
    assert not train & dev and len(train | dev) == len(long)


def test_many_slices_and_runs_give_the_verdicts_of_one(pretrain, corpus, tmp_path, monkeypatch):
    rng = random.Random(0)
    documents = [text.split("\n") for text in rng.choices(corpus.texts, k=500)]
    documents = [changed(one, rng, False) if rng.random() < 0.3 else one for one in documents]
    for number in range(10):
        (tmp_path / f"{number}.jsonl").write_bytes(corpora.jsonl(documents[number::10]))
    settings = {"tokenizer": corpus.vocab, "dedup": "near", "min_document_chars": 30}
    simple = pretrain(tmp_path / "*.jsonl", **settings)
    monkeypatch.setattr(corpus_slices, "slice_bytes_for", lambda _: 100_000)
    monkeypatch.setattr("shardmill.builds.sorted_runs.RUN_BYTES", 4000)
    monkeypatch.setattr("shardmill.builds.sorted_runs._MAX_RUNS_READ", 8)
    sliced = pretrain(tmp_path / "*.jsonl", **settings)
    assert drops_by_source(sliced) == drops_by_source(simple)
    assert sorted(map(str, dropped_in(sliced))) == sorted(map(str, dropped_in(simple)))
    assert min(drops_by_source(simple)["default"].values()) > 10


@slow
def test_two_workers_give_the_same_bytes(pretrain, corpus, tmp_path):
    text = corpora.COMPRESSIONS["zstd"]("\n\n".join(corpus.texts * 15).encode())
    source = write_sources(tmp_path, a=text, b="a b\nc d")
    settings = {"source": source, "tokenizer": corpus.vocab, "dedup": "near", "token_budget": 10**5}
    assert contents_of(pretrain(None, 2, **settings)) == contents_of(pretrain(None, **settings))


@pytest.mark.parametrize("language", ["en", "zh", "hi"])
def test_near_finds_copies_with_one_word_in_a_hundred_changed(pretrain, data, tmp_path, language):
    rng, by_character = random.Random(0), language == "zh"
    documents = documents_in(data / "corpus" / f"{language}.txt")
    # The start of each is the harder case, since it has fewer words to go by.
    starts = [document[: rng.randint(8, 40)] for document in documents]
    long = [
        one for one in starts if len("".join(one) if by_character else " ".join(one).split()) >= 100
    ]
    copies = [changed(document, rng, by_character) for document in long]
    source = write_sources(tmp_path, first=corpora.jsonl(long), later=corpora.jsonl(copies))
    drops = drops_by_source(pretrain(None, source=source, dedup="near", token_budget=1000))
    assert drops["later"]["near_duplicate"] >= 0.95 * len(copies) > 40


def test_near_leaves_distinct_documents_alone(pretrain, data):
    source = {language: data / "corpus" / f"{language}.txt" for language in LANGUAGES}
    train = manifest_of(pretrain(None, source=source, dedup="near", token_budget=1000))["splits"][
        "train"
    ]
    assert train["inputs_read"] == 7134
    assert 0 < train["dropped"]["near_duplicate"] < 0.001 * train["inputs_read"]
