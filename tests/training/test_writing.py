"""BERT2BERT and NHNet: their logits, their search, and the whole chain."""

import json
import random

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

import shardmill
from shardmill.tasks.headlines.beam_search import BeamSearch
from shardmill.tasks.headlines.metrics import decode_headline, headline_scores
from tests.questions import json_lines
from tests.recordings import recorded_oracle
from tests.support import slow, without_details, write_vocab
from tests.training.conftest import SMALL
from tests.training.models import first_batch, opened, random_model
from tests.training.support import finish, log_of, losses_of, start, weights_of

CLS, SEP = 2, 3


def news(count, seed):
    """A headline has the letter that most articles start with, which the first may not."""
    rng, lines = random.Random(seed), []
    for _ in range(count):
        true, false = rng.sample("wxyz", 2)
        letters = [true, true, false][: rng.choice([1, 2, 3, 3])]
        rng.shuffle(letters)
        articles = [" ".join([own, *rng.choices("ab", k=rng.randint(0, 6))]) for own in letters]
        lines.append(
            json.dumps({"title": true + " rain" * (true > "x"), "articles": articles}) + "\n"
        )
    return "".join(lines)


def features_of(folder, task, size=6):
    return {name: tf.constant(rows) for name, rows in first_batch(folder, task, size).items()}


def logits_of(task, features):
    ids = features["input_ids_a"]
    return task.logits(ids, task.encode_articles(features, None)).numpy().reshape(*ids.shape, -1)


def test_logits_and_loss_equal_model_gardens_on_what_its_readers_read(stories, letters, tmp_path):
    folder, kinds = stories(news(6, 0)), ("bert2bert", "nhnet")
    sizes = {"hidden_act": "gelu_new"}
    models = [
        random_model(tmp_path / k, letters, "headlines", sizes=sizes, objective=k) for k in kinds
    ]
    tasks = list(map(opened, models))
    shared = SMALL | {"decoder_intermediate_size": 32, "num_decoder_attn_heads": 2, "count": 6}
    shared |= {"num_decoder_layers": 2, "max_position_embeddings": 64, "passage_list": [*"bcd"]}
    shared |= {"len_title": 6, "len_passage": 12, "vocab_size": tasks[0].spec.encoder.vocab_size}
    shared["shard"] = folder / "train-00000-of-00001.tfrecord"
    calls = [
        ("scored", shared | {"kind": kind, "weights": model / "model.safetensors"})
        for kind, model in zip(kinds, models, strict=True)
    ]
    for task, theirs in zip(tasks, recorded_oracle("garden_nhnet", {"calls": calls}), strict=True):
        features = features_of(folder, task)
        np.testing.assert_allclose(logits_of(task, features), theirs["logits"], atol=1e-4)
        loss = task.loss_sums(features, None)["loss"] / float(task.loss_weights(features)["loss"])
        assert float(loss) == pytest.approx(theirs["loss"], abs=1e-4)


def test_updates_and_decoding_rules_equal_those_of_transformers(stories, train, letters, tmp_path):
    folder = stories(news(40, 0), len_title=12, max_num_articles=1)
    shape = {"objective": "bert2bert", "len_title": 12, "max_num_articles": 1}
    model = random_model(tmp_path / "model", letters, "headlines", **shape)
    flags = {"label_smoothing": 0, "learning_rate": 0.003, "decay": "none", "warmup_proportion": 0}
    flags |= {"train_batch_size": 8, "length_buckets": False, "adam_epsilon": 1e-12}
    train(data_dir=folder, init_checkpoint=model, num_train_steps=15, random_seed=1, **flags)
    loader = shardmill.open_dataset(folder).loader("train", 8, seed=1, epochs=4)
    batches = [{n: rows.tolist() for n, rows in one.items() if "input" in n} for one in loader][:15]
    rules = [{"no_repeat_ngram_size": n, "min_new_tokens": 9} for n in (1, 2, 3)]
    task = opened(model)
    sizes = SMALL | {"max_position_embeddings": 64, "vocab_size": task.spec.encoder.vocab_size}
    asked = {"weights": model / "model.safetensors", "sizes": sizes, "batches": batches}
    asked |= {"rate": 0.003, "searches": [one | {"max_new_tokens": 11} for one in rules]}
    theirs = recorded_oracle("transformers_bert2bert", asked)
    assert losses_of(tmp_path / "run") == pytest.approx(theirs["losses"], abs=1e-4)

    features = {name: tf.constant(rows) for name, rows in batches[0].items()}
    features["segment_ids_b"] = 0 * features["input_ids_b"]
    for own, written in zip(rules, theirs["written"], strict=True):
        task._search = BeamSearch(1, 0, **own)
        assert task.exported(features)["headline_ids"].numpy().tolist() == written
    assert len(set(map(str, theirs["written"]))) == 3


def test_nhnet_ignores_the_articles_order_and_empty_ones(stories, letters, tmp_path):
    three, five = (
        opened(random_model(tmp_path / str(n), letters, "headlines", max_num_articles=n))
        for n in (3, 5)
    )
    features = features_of(stories(news(6, 0), max_num_articles=5), five)
    moved = features | {
        f"{name}_{new}": features[f"{name}_{old}"]
        for name in ("input_ids", "input_mask", "segment_ids")
        for new, old in zip("bcdef", "edfbc", strict=True)
    }
    expected = logits_of(three, features)
    for given in (features, moved):
        np.testing.assert_allclose(logits_of(five, given), expected, atol=1e-5)
    assert not np.allclose(logits_of(three, moved), expected, atol=1e-2)


def plain_search(logits_after, beams, penalty, most, size=0, least=0):
    """Keeps lists of pieces, and no cache."""

    def is_allowed(written):
        runs = [tuple(written[at : at + size]) for at in range(len(written) - size + 1)]
        repeats = size and len(set(runs)) < len(runs)
        return not (repeats or SEP in written[:least])

    def rank(one):
        return one[1] / ((4 + len(one[0])) / 6) ** penalty

    kept, ended = [([CLS], 0.0)], []
    for _ in range(most):
        grown = [one for one in kept if one[0][-1] == SEP]
        for ids, total in (one for one in kept if one[0][-1] != SEP):
            grown += [([*ids, n], total + x) for n, x in enumerate(log_softmax(logits_after(ids)))]
        grown = [one for one in grown if is_allowed(one[0][1:])]
        kept = sorted(grown, key=rank, reverse=True)[:beams]
        ended += [one for one in kept if one[0][-1] == SEP]
    return [*max(ended + kept, key=rank)[0][1:], *[0] * most][:most]


@pytest.mark.parametrize(
    ("beams", "penalty", "rules"),
    [(1, 0.6, ()), (3, 0, ()), (3, 2, ()), (9, 0.6, ()), (3, 2, (1, 0)), (4, 2, (2, 3))],
)
def test_the_search_equals_a_plain_one_where_beams_end_at_any_step(beams, penalty, rules):
    table = np.random.default_rng(0).normal(size=(20, 11, 5)).astype(np.float32)
    owners = np.repeat(np.arange(20), beams)

    def step(ids, place, sums):
        sums += ids
        return tf.gather_nd(table, tf.stack([owners.astype(np.int32), sums % 11], 1)), sums

    ends = (tf.fill([20], piece) for piece in (CLS, SEP))
    search = BeamSearch(beams, penalty, *rules)
    found = search.run(step, tf.zeros(20 * beams, tf.int32), *ends, 6).numpy()
    plain = [
        plain_search(lambda ids, own=own: own[sum(ids) % 11], beams, penalty, 6, *rules)
        for own in table
    ]
    assert found.tolist() == plain and len({row.index(SEP) for row in plain if SEP in row}) > 1


@pytest.mark.parametrize("family", [pytest.param("bert", marks=slow), "albert"])
def test_cached_decoding_equals_uncached_and_one_beam_is_greedy(family, stories, letters, tmp_path):
    copies = {"copy_attention": family == "albert"}
    task = opened(random_model(tmp_path / "model", letters, "headlines", family, **copies))
    features = features_of(stories(news(6, 0)), task, 2)

    @tf.function
    def uncached(ids):
        logits = task.logits(tf.tile(ids[None], (2, 1)), task.encode_articles(features, None))
        return tf.reshape(logits, (2, 5, -1))

    def after(row):
        return lambda ids: uncached(tf.constant([*ids, 0, 0, 0, 0][:5]))[row, len(ids) - 1].numpy()

    for beams in (3, 1):
        task.configure(shardmill.EvaluateConfig(model_dir="-", data_dir="-", beam_size=beams))
        found = tf.function(lambda: task.exported(features))()["headline_ids"].numpy().tolist()
        assert found == [plain_search(after(row), beams, 0.6, 5) for row in range(2)]
    assert all(n == after(0)([CLS, *found[0][:at]]).argmax() for at, n in enumerate(found[0]) if n)


@slow
def test_a_decoder_starts_as_its_encoder_and_goes_on_into_nhnet(stories, train, tuned, tmp_path):
    flags = {"data_dir": stories(news(6, 0)), "num_train_steps": 1}
    train(init_checkpoint=tuned, model_type="bert2bert", learning_rate=0, **flags)
    first = weights_of(tmp_path / "run")
    copied = [name for name in first if name.startswith("decoder.blocks") and "cross" not in name]
    assert len(copied) == 32 and "vote.key.bias" not in first
    assert all((first[name] == first[name.replace("decoder", "encoder")]).all() for name in copied)
    flags |= {"output_dir": tmp_path / "nhnet", "learning_rate": 0, "random_seed": 1}
    assert "Fresh: vote." in train(init_checkpoint=tmp_path / "run", **flags).err
    assert all((weights_of(tmp_path / "nhnet")[name] == first[name]).all() for name in first)
    assert "only for headlines" in train(model_type="nhnet", output_dir=tmp_path / "no").error


@pytest.mark.parametrize("precision", ["float32", pytest.param("mixed_float16", marks=slow)])
def test_nhnet_learns_and_writes_alike_everywhere(precision, stories, train, run, tmp_path):
    dev, model = news(20, 1), tmp_path / "run"
    folder = stories(news(300, 0), dev)
    (tmp_path / "wide.json").write_text(
        json.dumps(SMALL | {"hidden_size": 32, "num_hidden_layers": 1})
    )
    flags = {"num_train_steps": 300, "eval_steps": 300, "learning_rate": 0.005, "log_steps": 50}
    said = train(data_dir=folder, precision=precision, model_config=tmp_path / "wide.json", **flags)
    assert json.loads(said.out)["rouge_l"] == 100
    if precision != "float32":
        return
    rows = list(map(json.loads, dev.splitlines()))
    assert any(row["articles"][0][0] != row["title"][0] for row in rows)
    (tmp_path / "new.jsonl").write_text(dev + '{"text": " "}\n')
    run("predict", model_dir=model, input_file=tmp_path / "new.jsonl", output_dir=tmp_path)
    *written, empty = map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines())
    *served, single = shardmill.load_model(model, beam_size=1).predict(
        [*({"articles": row["articles"]} for row in rows), {"text": "x a b"}]
    )
    for made in (written, served):
        assert [one["headline"] for one in made] == [row["title"] for row in rows]
    assert single == {"headline": "x"} and "no_article" in empty["error"]


def test_copying_gives_a_distribution_whose_cross_entropy_is_the_loss(stories, letters, tmp_path):
    own = {"copy_attention": True, "label_smoothing": 0.0}
    task = opened(random_model(tmp_path / "model", letters, "headlines", **own))
    features = features_of(stories(news(6, 0)), task)
    logs, ids, used = logits_of(task, features), features["input_ids_a"], features["input_mask_a"]
    np.testing.assert_allclose(np.exp(logs).sum(axis=2), 1, atol=1e-5)
    true = np.take_along_axis(logs[:, :-1], ids[:, 1:, None].numpy(), axis=2)[:, :, 0]
    expected = -(true * used[:, 1:].numpy()).sum()
    assert float(task.loss_sums(features, None)["loss"]) == pytest.approx(expected, rel=1e-5)


@slow
def test_copying_writes_pieces_that_training_never_saw_on_both_engines(
    stories, train, run_on_jax, tmp_path
):
    def first_words(count, alphabet):
        rng = random.Random(0)
        texts = (" ".join(rng.sample(alphabet, 8)) for _ in range(count))
        return json_lines([{"title": text[:5], "text": f". {text}"} for text in texts])

    folder = stories(first_words(300, "abcdefghijklmnop"), first_words(9, "0123456789"))
    flags = {"num_train_steps": 150, "eval_steps": 150, "learning_rate": 0.005, "log_steps": 50}
    rules = {"no_repeat_ngram_size": 1, "min_new_tokens": 3}
    scores = json.loads(train(data_dir=folder, copy_attention=True, **rules, **flags).out)
    assert scores["rouge_l"] > 90
    model = {"model_dir": tmp_path / "run", "data_dir": folder}
    on_jax = json.loads(run_on_jax("evaluate", **model).out)
    assert (on_jax["loss"], on_jax["rouge_l"]) == pytest.approx(
        (scores["loss"], scores["rouge_l"]), abs=1e-4
    )
    assert json.loads((tmp_path / "run/model/config.json").read_text()).items() >= rules.items()


@slow
def test_every_layout_gives_the_same_losses_and_headlines(stories, train, run, small, tmp_path):
    flags = {
        "data_dir": stories(news(40, 0), news(7, 1), len_passage=8),
        "model_config": small,
        "dropout": 0,
    }
    flags |= {"num_train_steps": 5, "log_steps": 1, "learning_rate": 0.01}
    flags |= {"copy_attention": True, "no_repeat_ngram_size": 2}
    train(**flags)
    layout = {"num_replicas": 2, "gradient_accumulation_steps": 2, "xla": True}
    finish(start("train", output_dir=tmp_path / "spread", **layout, **flags))
    for one, spread in zip(log_of(tmp_path / "run"), log_of(tmp_path / "spread"), strict=True):
        assert spread["loss"] == pytest.approx(one["loss"], rel=1e-4)
    assert spread["eval"] == pytest.approx(one["eval"], rel=1e-3)

    assert run("export", model_dir=tmp_path / "run", output_dir=tmp_path / "1").status == 0
    task = opened(tmp_path / "run")
    features = features_of(flags["data_dir"], task)
    saved = tf.saved_model.load(str(tmp_path / "1"))
    found = saved.signatures["ids"](**{name: features[name] for name in task.encoded_features})
    np.testing.assert_array_equal(found["headline_ids"], task.exported(features)["headline_ids"])


def test_scores_are_the_libraries_own_and_see_every_script():
    from rouge_score.rouge_scorer import RougeScorer

    guess, true = "u. s. troops leave the city's port", "U.S. troops to leave port"
    theirs = RougeScorer(["rouge2"]).score(true, guess)["rouge2"].fmeasure
    assert headline_scores([guess], [true])["rouge_2"] == pytest.approx(100 * theirs) and theirs
    same = ["दिल्ली में भारी बारिश हुई"]
    assert without_details(headline_scores(same, same)) == pytest.approx(
        dict.fromkeys(("rouge_1", "rouge_2", "rouge_l", "bleu"), 100)
    )
    assert headline_scores(["北 京 下 大 雨"], ["北京下大雨"])["bleu"] == pytest.approx(100)
    assert headline_scores(["दिल्ली में"], ["दल म"])["rouge_1"] == 0


def test_a_headline_ends_at_its_separator_and_has_tidy_punctuation(tmp_path):
    pieces = ["oslo", "'", "s", "3", ".", "5", ",", "ex", "-", "mayor"]
    tokenizer = shardmill.load_tokenizer(write_vocab(tmp_path / "vocab.txt", pieces))
    assert decode_headline([*range(5, 15), SEP, 5], tokenizer) == "oslo's 3.5, ex-mayor"
    markers = (tokenizer.cls_id, tokenizer.pad_id, tokenizer.mask_id)
    assert decode_headline([5, *markers, 14], tokenizer) == "oslo mayor"
