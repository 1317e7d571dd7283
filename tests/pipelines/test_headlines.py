import json
import random

import numpy as np
import pytest

import shardmill
from shardmill.readers import text_files
from shardmill.tasks.headlines import crawled_articles
from tests.questions import json_lines
from tests.support import (
    contents_of,
    dropped_in,
    manifest_of,
    oracle,
    parse_records,
    problems_in,
    records_of,
)


def snippets(folder, letters="ab", split="train"):
    records = records_of(folder, split)
    columns = (records[f"text_snippet_{letter}"][:, 0] for letter in letters)
    return [tuple(text.decode() for text in row) for row in zip(*columns, strict=True)]


def crawl(folder, articles):
    for number, article in enumerate(articles):
        path = folder / f"site{number % 3}" / f"{number:03}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(article if isinstance(article, str) else json.dumps(article))
    return folder


def test_records_equal_the_references_on_its_own_test_data(stories, data, tmp_path):
    home = data / "headlines" / "nhnet_testdata"
    given = {"crawled_articles": home / "crawled_articles", "tokenizer": home / "vocab.txt"}
    folder = stories(home / "stories.json", len_title=6, len_passage=5, **given)
    asked = {"vocab": given["tokenizer"], "crawled": given["crawled_articles"], "articles": 3}
    asked |= {"stories": home / "stories.json", "path": tmp_path / "theirs"}
    calls = [("converted", asked | {"len_title": 6, "len_passage": 5})]
    train = manifest_of(folder)["splits"]["train"]
    assert oracle("garden_nhnet", {"calls": calls}) == [[train["inputs_read"], train["examples"]]]
    assert (train["dropped"], train["repaired"]) == ({"no_article": 1}, {"unmatched_url": 2})
    del train["features"]["example_id"]
    ours = records_of(folder)
    for name, theirs in parse_records([tmp_path / "theirs"], train["features"]).items():
        np.testing.assert_array_equal(ours[name], theirs)


def test_random_stories_are_joined_as_a_dict_would(stories, tmp_path, monkeypatch):
    monkeypatch.setattr(crawled_articles, "_FILES_IN_A_UNIT", 7)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 1024)
    rng = random.Random(0)
    known = {number: f"text {number} é" for number in rng.sample(range(60), 40)}
    articles = [{"url": f"https://a.org/{n}%20x?at=1", "maintext": t} for n, t in known.items()]
    articles += ["{", {"url": "a.org/99", "maintext": None}, {"maintext": "a"}, articles[0]]
    wanted = [rng.sample(range(60), rng.randint(0, 5)) for _ in range(100)]
    listed = [
        {"urls": [f"http://a.org/{n} x" for n in own * 2], "label": f"h{place}"}
        for place, own in enumerate(wanted)
    ]
    folder = stories(
        json.dumps(listed, indent=1), crawled_articles=crawl(tmp_path / "crawl", articles)
    )
    found = {
        n: texts
        for n, own in enumerate(wanted)
        if (texts := list(filter(None, map(known.get, own))))
    }
    expected = [(f"h{n}", *[*texts, "", ""][:3]) for n, texts in found.items()]
    assert snippets(folder, "abcd") == expected
    assert records_of(folder)["example_id"].tolist() == list(found)
    manifest = manifest_of(folder)
    train = manifest["splits"]["train"]
    assert train["dropped"] == {"no_article": 100 - len(found)}
    assert train["repaired"] == {"unmatched_url": sum(n not in known for w in wanted for n in w)}
    assert train["stats"]["articles_left_out"] == sum(len(own[3:]) for own in found.values()) > 0
    assert manifest["crawled_articles"] == {
        "inputs_read": 44,
        "inputs_used": 40,
        "dropped": dict.fromkeys(("invalid_json", "missing_field", "no_text", "repeated_url"), 1),
    }


def test_workers_and_repairs_give_the_same_bytes(stories, tmp_path):
    crawled = crawl(tmp_path / "crawl", [{"url": f"u{n}", "maintext": f"t {n}"} for n in range(9)])
    (path := tmp_path / "s.json").write_text(
        json.dumps([{"urls": [f"u{n}"], "label": "h"} for n in range(9)])
    )
    settings = {"crawled_articles": crawled, "num_shards": 2, "output_dir": tmp_path / "out"}
    whole = contents_of(folder := stories(path, **settings))
    (folder / "train-00001-of-00002.tfrecord").unlink()
    assert contents_of(stories(path, workers=2, **settings)) == whole


def test_the_headline_never_reaches_the_articles(stories):
    rows = [
        {"title": "Rain falls", "label": 2, "maintext": "RAIN  FALLS.\nIt is wet."},
        {"Headline": "Sun", "articles": [{"title": "Sun", "text": "Dry."}, "sun", "Sun - Hot."]},
        {"title": "Only", "maintext": "Only"},
        {"maintext": "No title."},
    ]
    text = "not json\n".join(map(json_lines, (rows[:1], rows[1:])))
    folder = stories(text, test=text)
    assert snippets(folder, "abc") == [("Rain falls", "It is wet.", ""), ("Sun", "Dry.", "Hot.")]
    dropped = {(d["reason"], d["line"]) for d in dropped_in(folder) if d["split"] == "train"}
    assert dropped == {("invalid_json", 2), ("no_article", 4), ("no_headline", 5)}
    assert records_of(folder, "test")["example_id"].tolist() == [0, 2, 4]
    assert not manifest_of(folder)["splits"]["test"]["labelled"]


def test_the_tools_for_datasets_know_headlines(stories, run, tmp_path):
    first, second = (stories(json_lines([{"title": t, "text": "the rain"}])) for t in "xy")
    assert "headline   x" in run("inspect", first).out
    assert run("report", first, output_file=tmp_path / "r.html").status == 0
    assert run("merge", first, second, output_dir=tmp_path / "both").status == 0
    assert snippets(tmp_path / "both") == [("x", "the rain"), ("y", "the rain")]
    assert manifest_of(tmp_path / "both")["splits"]["train"]["stats"]["articles"] == 2
    assert not problems_in(tmp_path / "both")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[{"urls": ["a"], "label": "b"}]', "line 1: the story has only the URLs"),
        ('{"title": "a", "body": "b"}\n', "line 1 has no 'maintext'"),
        ("[]", "it has no stories"),
        ("title,text\n", "does not start as JSON"),
        ('{"text": "a"}\n', "no 'headline', 'title' or 'label'"),
    ],
)
def test_a_file_that_cannot_be_used_is_explained(stories, text, words):
    with pytest.raises(shardmill.ShardmillError, match=words):
        stories(text)


def test_a_query_counts_only_where_it_tells_pages_apart(stories, tmp_path):
    pages = {"a.org/w?id=1": "one", "a.org/w?id=2": ["two", "more"], "b.org/x?from=feed": "three"}
    crawled = crawl(tmp_path / "crawl", [{"url": u, "maintext": t} for u, t in pages.items()])
    urls = ["HTTPS://a.org/w?id=2", "a.org/w?id=3", "a.org/w", "b.org/x?from=mail"]
    folder = stories(json.dumps([{"urls": urls, "label": "h"}]), crawled_articles=crawled)
    assert snippets(folder, "bcd") == [("two\nmore", "three", "")]
