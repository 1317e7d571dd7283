"""Several sources and formats in one build, and their mix."""

import collections
import random

import numpy as np
import pytest

import shardmill
from shardmill import ShardmillError
from shardmill.features.mixing import allocate_budget
from shardmill.tasks.pretraining import block_schedule
from shardmill.tasks.pretraining import plan as pretraining_plan
from tests import corpora
from tests.corpora import COMPRESSIONS, FORMATS, write_sources
from tests.support import contents_of, manifest_of, records_of, segments_of

OWNERS = {"big": range(250), "middle": range(250, 290), "small": range(290, 300)}


@pytest.fixture
def mixed(pretrain, corpus, tmp_path):
    """Returns a build of three sources, and what its manifest says of each."""
    texts = {name: "\n\n".join(corpus.texts[n] for n in own) for name, own in OWNERS.items()}
    source = write_sources(tmp_path, **texts)

    def mixed(**settings):
        folder = pretrain(None, source=source, tokenizer=corpus.vocab, **settings)
        return folder, manifest_of(folder)["splits"]["train"]["stats"]["sources"]

    return mixed


def tokens_by_source(records):
    return np.bincount(records["source_id"], records["input_mask"].sum(axis=1), len(OWNERS))


def examples_in(folder):
    records = records_of(folder)
    return collections.Counter(map(tuple, np.column_stack(list(records.values())).tolist()))


@pytest.mark.parametrize("objective", ["sop", "mlm", "nsp"])
def test_every_format_and_compression_gives_the_same_examples(pretrain, corpus, objective):
    documents = [[f"W{line[1:]}." for line in text.split("\n")] for text in corpus.texts[:80]]
    packs = list(COMPRESSIONS.values())
    contents = [write(documents) for write in FORMATS.values()]
    contents += [pack(one) for pack, one in zip(packs[1:], contents, strict=False)]
    joined = [[" ".join(document)] for document in documents]
    settings = {"tokenizer": corpus.vocab, "objective": objective, "dupe_factor": 2}
    folders = [pretrain(content, **settings) for content in contents]
    folders += [pretrain(write(joined), **settings) for write in (corpora.lines, corpora.sentences)]
    trains = [manifest_of(folder)["splits"]["train"] for folder in folders]
    assert len({(one["inputs_used"], one["stats"]["input_tokens"]) for one in trains}) == 1
    assert len({one["stats"]["sources"]["default"]["formats"][0] for one in trains}) == 7
    if objective != "nsp":
        assert all(examples_in(folder) == examples_in(folders[0]) for folder in folders)


def test_unimax_equals_the_papers_algorithm():
    rng = np.random.default_rng(0)
    for _ in range(100):
        sizes, budget = np.exp(rng.uniform(0, 10, 6)), np.exp(rng.uniform(3, 12))
        expected, left = np.zeros(6), budget
        for done, language in enumerate(np.argsort(sizes)):
            expected[language] = min(left / (6 - done), 3 * sizes[language])
            left -= expected[language]
        assert allocate_budget(budget, sizes, 0, 3 * sizes) == pytest.approx(expected)


@pytest.mark.parametrize("objective", ["sop", "nsp", "mlm"])
@pytest.mark.parametrize(("sampling", "alpha"), [("natural", 1), ("temperature", 0.3)])
def test_the_budget_and_the_shares_are_met_in_tokens_written(mixed, objective, sampling, alpha):
    settings = {"objective": objective, "sampling": sampling, "max_seq_length": 128}
    folder, sources = mixed(token_budget=200_000, **settings)
    written = tokens_by_source(records_of(folder))
    targets = np.array([source["tokens_available"] for source in sources.values()]) ** alpha
    assert written.sum() == pytest.approx(200_000, rel=0.02)
    assert written / written.sum() == pytest.approx(targets / targets.sum(), abs=0.01)
    for source, tokens, target in zip(sources.values(), written, targets, strict=True):
        assert source["tokens"] == tokens
        assert source["achieved_share"] == pytest.approx(tokens / written.sum(), abs=1e-6)
        assert source["target_share"] == pytest.approx(target / targets.sum(), abs=1e-6)


def test_unimax_caps_small_sources_and_says_when_the_budget_is_out_of_reach(mixed):
    folder, sources = mixed(sampling="unimax", token_budget=30_000, max_epochs=3)
    big, middle, small = tokens_by_source(records_of(folder))
    assert sources["small"]["passes"] == 3 and sources["big"]["passes"] < 1
    assert big == pytest.approx(middle, rel=0.03) == pytest.approx((30_000 - small) / 2, rel=0.03)
    folder, sources = mixed(sampling="unimax", token_budget=10**9, max_epochs=2)
    assert [source["passes"] for source in sources.values()] == [2, 2, 2]
    assert "--max_epochs=2 allows only" in manifest_of(folder)["warnings"][0]


def test_a_mix_without_a_budget_writes_as_much_as_dupe_factor_would(mixed):
    natural, tempered = (
        tokens_by_source(records_of(mixed(dupe_factor=3, sampling=sampling)[0]))
        for sampling in ("natural", "temperature")
    )
    assert tempered.sum() == pytest.approx(natural.sum(), rel=0.02) and tempered[2] > 3 * natural[2]


def test_documents_that_no_pass_reaches_are_counted(mixed, corpus):
    folder, sources = mixed(token_budget=10_000, objective="mlm")
    reached = {corpus.place(a)[0] for a, _ in segments_of(records_of(folder))}
    train = manifest_of(folder)["splits"]["train"]
    assert (train["inputs_used"], train["dropped"]) == (
        len(reached),
        {"not_sampled": 300 - len(reached)},
    )
    for name, own in OWNERS.items():
        assert sources[name]["dropped"] == {"not_sampled": len(set(own) - reached)}


def test_records_name_their_source_and_negatives_come_from_it(mixed, corpus):
    folder, _ = mixed(objective="nsp", sampling="temperature", dupe_factor=4, dev_fraction=0.3)
    names = manifest_of(folder)["sources"]
    for split in ("train", "dev"):
        records = records_of(folder, split)
        rows = zip(
            segments_of(records), records["source_id"], records["next_sentence_labels"], strict=True
        )
        for (a, b), source, (label,) in rows:
            first, second = corpus.place(a)[0], corpus.place(b)[0]
            assert {first, second} <= set(OWNERS[names[source]]) and (first != second) == label


def test_a_repeated_source_gets_fresh_masks(mixed):
    folder, sources = mixed(
        sampling="temperature", sampling_alpha=0, dupe_factor=3, objective="mlm"
    )
    records = records_of(folder)
    full = records["input_ids"][(records["source_id"] == 2) & (records["input_mask"][:, 40] == 1)]
    assert sources["small"]["passes"] > 10 and len(np.unique(full, axis=0)) == len(full) > 100


@pytest.mark.parametrize(("parts", "weighed"), [(1, 10**6), (8, 10**6), (4, 0)])
def test_every_shard_holds_the_mix_and_a_tiny_source_is_spread_evenly(
    pretrain, corpus, tmp_path, monkeypatch, parts, weighed
):
    monkeypatch.setattr(pretraining_plan, "count_parts", lambda *_: parts)
    monkeypatch.setattr(pretraining_plan, "MAX_WEIGHED_VISITS", weighed)
    texts = {"a": corpus.texts[:200], "b": corpus.texts[200:], "c": [max(corpus.texts, key=len)]}
    source = write_sources(tmp_path, **{name: "\n\n".join(own) for name, own in texts.items()})
    settings = {"tokenizer": corpus.vocab, "num_shards": 8, "max_seq_length": 32, "dupe_factor": 2}
    folder = pretrain(None, source=source, **settings)
    shards = [records_of(folder, shards=slice(n, n + 1)) for n in range(8)]
    tiny = [np.sum(shard["source_id"] == 2) for shard in shards]
    assert min(tiny) > 0 and max(tiny) - min(tiny) <= 2
    shares = np.array([tokens[0] / tokens.sum() for tokens in map(tokens_by_source, shards)])
    assert shares == pytest.approx(shares.mean(), abs=0.02 if weighed else 0.06)
    monkeypatch.setattr(pretraining_plan, "count_parts", lambda *_: 3)
    assert examples_in(pretrain(None, source=source, **settings)) == examples_in(folder)


@pytest.mark.parametrize("seed", range(20))
def test_the_stretches_cover_each_visit_once(seed):
    rng = random.Random(seed)
    blocks, parts, passes = rng.randint(1, 40), rng.choice([1, 7, 1500]), rng.choice([0.3, 1, 2.5])
    sizes = np.array([rng.choice([1, 5, 400]) for _ in range(blocks)])
    plan, covered = (
        block_schedule.BlockSchedule.plan(seed, blocks, passes, parts, sizes),
        np.zeros((3, blocks)),
    )
    for part in range(parts):
        stretch = plan.slice_for(part, parts, negatives=False)
        weights = np.ones(len(stretch.blocks))
        weights[0] -= stretch.start
        weights[-1] -= 1 - stretch.end
        np.add.at(covered, (stretch.passes, stretch.blocks), weights)
    assert covered[: int(passes)] == pytest.approx(1) and covered.max() < 1 + 1e-9
    assert (covered @ sizes).sum() == pytest.approx(passes * sizes.sum())


def test_a_source_of_one_document_has_no_negative(pretrain, tmp_path):
    source = write_sources(tmp_path, a="a b\nc d\n\ne f\ng h", b="i j\nk l")
    manifest = manifest_of(pretrain(None, source=source, objective="nsp"))
    assert manifest["splits"]["train"]["dropped"] == {"no_negative": 1}
    assert any("train has no examples from b" in text for text in manifest["warnings"])


def test_too_many_malformed_rows_fail_the_job_and_filtered_ones_do_not(pretrain):
    text = '{"text": "a b c"}\n' * 5 + '{"text": "1 2"}\n' * 50
    assert manifest_of(pretrain(text, min_letter_share=0.5))["splits"]["train"]["inputs_used"] == 5
    with pytest.raises(ShardmillError, match=r"11 of the 66 .*line 56 \(invalid_json\)"):
        pretrain(text + "{broken\n" * 11)
    with pytest.raises(ShardmillError, match=r"All 55 .*below_min_chars.*Loosen that filter"):
        pretrain(text, min_document_chars=9)


def test_a_sources_files_are_read_alike_and_doubts_are_named(pretrain, tmp_path):
    def read(**contents):
        (folder := tmp_path / "-".join(contents)).mkdir()
        write_sources(folder, **contents)
        manifest = manifest_of(pretrain(folder, do_whole_word_mask=False, objective="mlm"))
        return manifest["splits"]["train"]["inputs_read"], " ".join(manifest["warnings"])

    line = "The rain fell all day. Then it stopped. We went out.\n"
    assert read(a=line * 9, _SUCCESS="") == (9, "")
    assert read(large=line * 6000, small=line * 9) == (6009, "")
    count, warning = read(x=line * 9, y=line * 9, z=line * 9)
    assert count == 3 and "such as x, were read as one document each" in warning
    assert "rows as jsonl, README as sentences" in read(README="A b.", rows='{"text": "a b"}')[1]
    assert read(**{"a.csv": "id,text\n1,a b\n2,c d"}) == (2, "")


def test_the_summary_has_a_row_for_each_source(run, letters, tmp_path):
    write_sources(tmp_path, a="a b\nc d\n\na b\nc d", b="e f\ng h", c='{"text": "फूल खिले"}')
    flags = [f"--source=en={tmp_path}/a,{tmp_path}/b", f"--source=hi={tmp_path}/c", "--dedup=exact"]
    said = run("prepare_pretraining", *flags, tokenizer=letters, output_dir=tmp_path / "out").out
    rows = [line.split() for line in said.splitlines()]
    assert ["en", "3", "8", "10", "140", "80.0%", "73.7%", "0.00%"] in rows
    assert "en: read as sentences; dropped 1 duplicate." in said
    assert "100.0% of the tokens of hi are unknown" in said


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "There is no input"),
        ({"input_file": "a", "source": "a=a"}, "both --input_file and --source"),
        ({"source": "data/lang=en/*"}, "must be NAME=GLOB"),
        ({"source": "en="}, "must be NAME=GLOB"),
        ({"source": "en=a", "language": "de=de"}, "names the source 'de'"),
        ({"source": "en=a", "language": "german"}, "takes one code"),
        ({"source": "en=a", "sampling": "unimax", "token_budget": 9}, "--max_epochs"),
        ({"source": "en=a", "sampling": "unimax", "max_epochs": 9}, "--token_budget"),
        ({"source": f"a={__file__},b={__file__}"}, "is in two sources, a and b"),
    ],
)
def test_settings_that_cannot_serve_say_why(settings, message):
    with pytest.raises(ShardmillError, match=message):
        config = shardmill.PretrainingConfig(tokenizer="none", output_dir="none", **settings)
        shardmill.prepare_pretraining(config)


@pytest.mark.parametrize("format", ["sentences", "lines"])
def test_joining_windows_into_batches_changes_no_file(format, run, corpus, tmp_path, monkeypatch):
    usual = "\n\n".join(corpus.texts).encode()
    usual *= 1 + 600_000 // len(usual)
    parts = usual, b"caf\xe9", "\u200b".encode(), usual, usual.replace(b"\n\n", b"\n"), usual
    (path := tmp_path / "text.txt").write_bytes(b"\n\n".join(parts))
    flags = {"input_file": path, "input_format": format, "tokenizer": corpus.vocab}
    flags |= {"masking": "dynamic", "num_workers": 1}
    for most in (1, 4):
        monkeypatch.setattr("shardmill.readers.corpora.texts._JOINED_PASSAGES", most)
        assert run("prepare_pretraining", output_dir=tmp_path / str(most), **flags).status == 0
    assert contents_of(tmp_path / "1") == contents_of(tmp_path / "4")
