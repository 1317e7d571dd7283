"""`prepare_corpus`, and the cleaning that it shares with `prepare_pretraining`."""

import collections
import json
import random
import re
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shardmill
from shardmill import ShardmillError
from shardmill.pipelines.read import slices as slicing
from shardmill.readers.corpora import corpus_files
from tests import corpora
from tests.corpora import rows_in
from tests.support import (
    contents_of,
    dropped_in,
    manifest_of,
    objects_in,
    problems_in,
    records_of,
    segments_of,
    unmasked,
    verified,
)

ENGLISH = "The weather is fine today, and we walk along the river to the old town."
GERMAN = "Das Wetter ist heute schön, und wir gehen am Fluss entlang in die Altstadt."
FRENCH = "Il fait beau aujourd'hui, et nous marchons le long de la rivière vers la ville."


@pytest.fixture
def tiny_slices(monkeypatch):
    monkeypatch.setattr(corpus_files, "WINDOW_BYTES", 512)
    monkeypatch.setattr(slicing, "slice_bytes_for", lambda size: 1024)
    monkeypatch.setattr(slicing, "block_size_for", lambda size: 200)


def texts_in(folder):
    return [row["text"] for row in rows_in(folder)]


def mixed(count, seed=0):
    rng = random.Random(seed)
    return [
        f"{one}\n{one} {n}"
        for n, one in enumerate(rng.choices([ENGLISH] * 4 + [GERMAN, FRENCH], k=count))
    ]


def test_one_command_turns_a_crawl_and_a_dump_into_shards_by_language(
    run, data, albert, tmp_path, visit
):
    sources = [
        f"--source=web={data}/crawl/CC-MAIN-2026-12.warc.wet.gz",
        f"--source=wiki={data}/wikipedia/*",
    ]
    flags = {
        "tokenizer": albert,
        "dupe_factor": 1,
        "max_seq_length": 128,
        "sampling": "temperature",
    }
    cleaning = ("--split_by_language", "--quality=gopher", "--keep_languages=en,bg,zh,ru")
    outcome = run("prepare_pretraining", *sources, *cleaning, output_dir=tmp_path / "out", **flags)
    manifest = manifest_of(folder := verified(tmp_path / "out"))
    train, rows = (
        manifest["splits"]["train"],
        {(r["source"], r["language"]): r for r in manifest["funnel"]},
    )
    assert manifest["sources"] == ["bg", "en", "ru", "zh"] and "web: zh" in outcome.out
    assert train["inputs_read"] == 198 + 206 + 3
    assert rows["wiki", None]["dropped"] == {"not_article": 2, "redirect": 100}
    assert rows["web", "de"]["kept"] == 0 < rows["web", "de"]["dropped"]["other_language"]
    examples = collections.Counter(records_of(folder)["source_id"].tolist())
    assert [own["examples"] for own in train["stats"]["sources"].values()] == [
        examples[n] for n in range(4)
    ]
    assert train["stats"]["sources"]["zh"]["passes"] > 1 > train["stats"]["sources"]["en"]["passes"]

    run("report", folder, output_file=tmp_path / "report.html")
    shown = visit(tmp_path / "report.html").locator("body").text_content()
    sample = next(one for one in dropped_in(folder) if one["reason"] == "other_language")
    assert f"zh: {rows['web', 'zh']['kept']} of {rows['web', 'zh']['documents']} kept" in shown
    assert sample["text"].split("\n")[0].strip() in shown


def test_a_dump_gives_articles_without_markup(clean, data):
    rows = rows_in(clean(data / "wikipedia" / "*"))
    marked = [row for row in rows if re.search(r"\[\[|\{\{|<ref", row["text"])]
    assert len(rows) > 100 and len(marked) <= 0.01 * len(rows)
    assert not any(row["text"].upper().startswith(("#REDIRECT", "REDIRECT")) for row in rows)
    assert {"id": "12", "url": "https://en.wikipedia.org/wiki/Anarchism"}.items() <= rows[1].items()


@pytest.mark.parametrize("form", [("parquet", "none"), ("jsonl", "none"), ("jsonl", "gzip")])
def test_any_number_of_shards_has_the_documents_in_order(clean, tiny_slices, form):
    texts, settings = mixed(60), {"output_format": form[0], "compression": form[1]}
    folder = clean([*texts[:9], " ", *texts[9:]], num_shards=7, language="en", **settings)
    lines = [n for n in range(1, 62) if n != 10]
    assert rows_in(folder) == [
        {"id": f"raw:{line}", "text": text, "url": None, "language": "en"}
        for line, text in zip(lines, texts, strict=True)
    ]
    train = manifest_of(folder)["splits"]["train"]
    assert {shard["examples"] for shard in train["shards"]} == {8, 9}
    assert (train["inputs_read"], train["dropped"]) == (61, {"empty_document": 1})


def test_its_folder_is_the_input_of_the_next_commands(clean, pretrain, manual, run, tmp_path):
    folder = clean(manual, dedup="exact")
    direct, later = (
        pretrain(one, dedup="exact", objective="mlm", short_seq_prob=0, split_sentences=False)
        for one in (manual, folder)
    )
    assert sorted(segments_of(records_of(direct))) == sorted(segments_of(records_of(later)))
    assert (
        run("train_vocab", input_file=folder, vocab_size=500, output_dir=tmp_path / "v").status == 0
    )
    assert "holds clean text, not records" in run("inspect", folder).error
    (folder / "meta_data.json").unlink()
    with pytest.raises(ShardmillError, match="is unfinished"):
        pretrain(folder)


def test_verify_finds_damage_and_the_same_command_mends_it(clean, run, tmp_path):
    folder = clean(mixed(20), num_shards=3)
    before, (first, second, _) = contents_of(folder), sorted(folder.glob("train-*"))
    first.rename(folder / "train-00000-of-00009.parquet")
    second.write_bytes(second.read_bytes()[:-1])
    assert [one["file"][:20] for one in problems_in(folder)] == [
        first.name[:20],
        second.name[:20],
        "train-00000-of-00009",
    ]
    (folder / "train-00000-of-00009.parquet").unlink()
    assert run("prepare_corpus", config=folder / "job.yaml", output_dir=folder).status == 0
    assert contents_of(folder) == before
    assert run("report", folder, output_file=tmp_path / "report.html").status == 0


def test_a_dry_run_estimates_it(clean, tmp_path):
    (path := tmp_path / "raw").write_bytes(corpora.wet([[text] for text in mixed(300)]))
    config = shardmill.CorpusConfig(
        input_file=path, keep_languages="de", output_dir=tmp_path / "no"
    )
    estimate = shardmill.prepare_corpus(config, shardmill.RunOptions(dry_run=True))
    real = manifest_of(clean(path, keep_languages="de"))["splits"]["train"]
    assert (estimate["examples"], estimate["bytes"]) == (
        real["examples"],
        real["shards"][0]["bytes"],
    )
    assert not (tmp_path / "no").exists()


def test_each_document_is_dropped_for_the_first_rule_that_it_fails(clean, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "blocked.txt").write_bytes("\ufeff# Spam\r\n0.0.0.0 bad.example\r\n\r\n".encode())
    question = "which of these rivers flows through the largest number of capital cities on earth"
    (tmp_path / "dev.jsonl").write_text(json.dumps({"q": question.replace(" of", "\nof")}))
    (tmp_path / "first_rules.py").write_text(
        "def keep(text): return 'no.example' not in text.url and text.language == 'en'"
    )
    rows = [
        {"text": GERMAN, "url": "http://a.bad.example/"},
        {"text": f"{GERMAN} Schreib an a@b.de"},
        {"text": f"{ENGLISH} {ENGLISH} {GERMAN}" * 3},
        {"text": "This is the short one."},
        {"text": f"{ENGLISH} {question.upper()}?"},
        {"text": ENGLISH, "url": "http://no.example"},
        {"text": f"{ENGLISH}\nWrite to a@b.org"},
        {"text": f"{ENGLISH}\nWrite to c@d.org"},
        {"text": ENGLISH},
        {"text": ""},
    ]
    settings = {"block_urls": "blocked.txt", "keep_languages": "EN", "min_language_score": 0.9}
    settings |= {
        "min_document_chars": 30,
        "decontaminate": "dev.jsonl",
        "filter": "first_rules:keep",
    }
    folder = clean(rows, **settings, redact="email", dedup="exact", dedup_lines=True)
    reasons = ["blocked_url", "other_language", "low_language_score", "below_min_chars"]
    reasons += ["contaminated", "filtered", None, "duplicate", "duplicate_lines", "empty_document"]
    assert {one["line"]: one["reason"] for one in dropped_in(folder)} == {
        line: reason for line, reason in enumerate(reasons, 1) if reason
    }
    assert texts_in(folder) == [f"{ENGLISH}\nWrite to |||EMAIL_ADDRESS|||"]
    assert b"@" not in (folder / "dropped.jsonl").read_bytes()
    assert manifest_of(folder)["funnel_order"] == list(filter(None, reasons))
    english = manifest_of(folder)["funnel"][0]
    assert (english["language"], list(english["dropped"])) == (
        "en",
        [r for r in reasons[2:-1] if r],
    )

    (tmp_path / "blocked.txt").write_text("other.example")
    with pytest.raises(ShardmillError, match=r"--block_urls was blocked.txt \(sha256"):
        clean(
            folder.parent / "raw",
            output_dir=folder,
            **settings,
            redact="email",
            dedup="exact",
            dedup_lines=True,
        )


def test_a_hosts_file_blocks_and_a_list_without_urls_to_match_is_warned_of(clean, tmp_path):
    (hosts := tmp_path / "hosts").write_text(
        "255.255.255.255 broadcasthost\n::1 localhost\nfe80::1%lo0\tlocalhost\n"
        "0.0.0.0 a.example b.example # Two\n"
    )
    rows = [{"text": name, "url": f"http://{name}.example"} for name in "abc"]
    folder = clean(rows, block_urls=hosts)
    assert (texts_in(folder), manifest_of(folder)["warnings"]) == (["c"], [])
    assert "no document has a URL" in manifest_of(clean(["a"], block_urls=hosts))["warnings"][0]


def test_text_of_no_language_can_be_kept(clean):
    assert texts_in(clean([ENGLISH, "12 34", GERMAN], keep_languages="en,und")) == [
        ENGLISH,
        "12 34",
    ]


def test_the_sample_of_a_dropped_document_does_not_end_in_half_an_address(clean):
    texts = ["short", *(f"{'a ' * n}john.smith@example.com and more" for n in range(88, 100))]
    folder = clean(texts, max_document_chars=10, redact="email")
    assert len(dropped_in(folder)) == 12 and "jo" not in (folder / "dropped.jsonl").read_text()


def test_a_document_without_a_repeat_is_not_rewritten(clean):
    assert texts_in(clean(["a\n\n\nb", "c\na"], dedup_lines=True)) == ["a\n\n\nb", "c"]


@pytest.mark.parametrize("items", ["lines", "paragraphs"])
@pytest.mark.parametrize("seed", range(2))
def test_only_the_first_copy_of_a_line_or_paragraph_stays(clean, tiny_slices, items, seed):
    rng, seen, expected = random.Random(seed), set(), []
    pool = [f"line {n}" for n in range(60 if items == "lines" else 7)]
    documents = [[rng.choices(pool, k=rng.randint(1, 2)) for _ in range(3)] for _ in range(50)]

    def is_new(item):
        return item not in seen and not seen.add(item)

    for document in documents:
        whole = list(map("\n".join, document))
        kept = (
            ["\n".join(filter(is_new, p)) for p in document]
            if items == "lines"
            else list(filter(is_new, whole))
        )
        # A document that loses nothing also keeps the spaces in its blank lines.
        expected.append(("\n \n" if kept == whole else "\n\n").join(filter(None, kept)))
    folder = clean(
        ["\r\n \r\n".join(map("\r\n".join, one)) for one in documents], **{f"dedup_{items}": True}
    )
    assert texts_in(folder) == list(filter(None, expected))
    assert manifest_of(folder)["splits"]["train"]["dropped"] == {
        "duplicate_lines": expected.count("")
    }


def test_unwrapped_prose_is_split_into_its_own_sentences(clean, pretrain):
    paragraphs = [f"{ENGLISH} It is day {n}. {ENGLISH}" for n in range(5)]
    wrapped = "\r\n\r\n".join(textwrap.fill(one, 30).replace("\n", "\r\n") for one in paragraphs)
    assert texts_in(clean(wrapped.encode(), unwrap=True)) == paragraphs
    built = [pretrain(wrapped, unwrap=True), pretrain("\n\n".join(paragraphs))]
    assert records_of(built[0])["input_ids"].tolist() == records_of(built[1])["input_ids"].tolist()


def test_languages_are_sources_wherever_their_documents_lie(
    pretrain, tiny_slices, tmp_path, bucket, letters
):
    (path := tmp_path / "mixed.jsonl").write_bytes(
        corpora.jsonl([one.split("\n") for one in mixed(150)])
    )
    settings = {
        "split_by_language": True,
        "dev_fraction": 0.2,
        "max_seq_length": 200,
        "dupe_factor": 1,
    }
    folder = pretrain(path, objective="mlm", short_seq_prob=0, **settings)
    tokenizer, names = shardmill.load_tokenizer(letters), manifest_of(folder)["sources"]
    found = collections.Counter(
        (names[source], tokenizer.decode(ids[1:4].tolist()).strip())
        for records in (records_of(folder), records_of(folder, "dev"))
        for source, ids in zip(records["source_id"], unmasked(records), strict=True)
    )
    expected = collections.Counter(text[:3] for text in mixed(150))
    assert {language: count for (language, _), count in found.items()} == {
        "en": expected["The"],
        "de": expected["Das"],
        "fr": expected["Il "],
    }
    config = shardmill.PretrainingConfig(
        input_file=path,
        tokenizer=letters,
        output_dir=bucket[0],
        objective="mlm",
        short_seq_prob=0,
        **settings,
    )
    shardmill.prepare_pretraining(config, shardmill.RunOptions(num_workers=1, progress=False))
    assert objects_in(bucket[0]) == contents_of(folder)


def test_sources_have_their_own_formats_filters_and_weights(pretrain, merged, tmp_path):
    (tmp_path / "a").write_bytes(
        corpora.table([[text] for text in mixed(200)]).replace(b"text", b"body", 1)
    )
    (tmp_path / "b").write_bytes(corpora.wet([[text] for text in mixed(200)]))
    own = {"input_file": tmp_path / "a", "input_format": "csv", "text_field": "body"}
    sources = {"a": own | {"keep_languages": None, "weight": 3}, "b": tmp_path / "b"}
    folder = pretrain(None, source=sources, keep_languages="en", dupe_factor=3)
    a, b = manifest_of(folder)["splits"]["train"]["stats"]["sources"].values()
    assert (a["dropped"], list(b["dropped"]), a["formats"]) == ({}, ["other_language"], ["csv"])
    wanted = 3 * a["tokens_available"] / b["tokens_available"]
    assert a["tokens"] / b["tokens"] == pytest.approx(wanted, rel=0.1)
    both = merged(folder, pretrain(None, source=sources, keep_languages="en", random_seed=5))
    assert [row["kept"] for row in manifest_of(both)["funnel"]] == [
        2 * row["kept"] for row in manifest_of(folder)["funnel"]
    ]


def test_an_evaluation_set_may_be_parquet_or_a_table(clean, tmp_path):
    pq.write_table(pa.table({"choices": [[ENGLISH]], "n": [1]}), tmp_path / "dev.parquet")
    (tmp_path / "dev.tsv").write_bytes(f"id\ttext\r\n1\t{GERMAN}\r\n".encode("utf-16"))
    assert texts_in(clean([ENGLISH, GERMAN, FRENCH], decontaminate=tmp_path / "dev.*")) == [FRENCH]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"keep_languages": "hindi"}, "'hindi', which is not the code"),
        ({"keep_languages": "hi"}, "Every document was dropped: 1 as other_language"),
        ({"redact": "phone"}, "takes email, ip or none"),
        ({"block_urls": "list"}, "list, line 2: 'two words' is neither a domain nor a URL"),
        ({"decontaminate": "list"}, "has no text of 13 words"),
        ({"filter": "missing:keep"}, "cannot be imported"),
        ({"filter": "builtins:len"}, "returned int"),
        ({"filter": "json:loads"}, "failed at .*decoder.py, line .* starts 'The weather"),
        ({"source_settings": "default.dedup=near"}, "cannot have its own dedup"),
    ],
)
def test_a_mistake_in_cleaning_gets_its_message(clean, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list").write_text("a.example\ntwo words\n")
    with pytest.raises(ShardmillError, match=message):
        clean([ENGLISH], **settings)
