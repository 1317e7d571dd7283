"""RoBERTa, XLM-R and ModernBERT: against `transformers`, on both engines, and in every task."""

import dataclasses
import functools
import json
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf

import shardmill
from shardmill.models.config_files import encoder_config_named
from shardmill.models.encoder import EXAMPLE_LENGTHS
from shardmill.models.families import family_named
from shardmill.training.optimizers import Slots, StableAdamW
from tests import release
from tests.recordings import recorded, recorded_oracle
from tests.support import oracle, slow
from tests.tokenizers_of_today import saved
from tests.training.conftest import SMALL
from tests.training.models import opened
from tests.training.support import log_of, losses_of

CONFIGS = {
    "roberta": {"model_type": "roberta", "type_vocab_size": 1, "max_position_embeddings": 66},
    "modernbert": {"model_type": "modernbert", "local_attention": 8, "classifier_pooling": "mean"},
}
PUBLISHED = {
    "FacebookAI/roberta-base": 512,
    "FacebookAI/xlm-roberta-base": 512,
    "answerdotai/ModernBERT-base": 2048,
}


def config_file(folder, family):
    (folder / "model.json").write_text(
        json.dumps(SMALL | {"initializer_range": 0.2} | CONFIGS[family])
    )
    return folder / "model.json"


def logits_of(task, *examples):
    """Packs the examples into one sequence, and returns what the oracle keeps of each."""
    ids = tf.constant([[token for one in examples for token in one]])
    features = {"input_ids": ids, "input_mask": tf.ones_like(ids), "segment_ids": 0 * ids}
    if len(examples) > 1:
        features[EXAMPLE_LENGTHS] = tf.constant([list(map(len, examples))])
    hidden, words = task.encode(features, None), task.encoder.embeddings.word_embeddings.embeddings
    bounds = np.cumsum([0, *map(len, examples)], dtype=np.int32)
    places = (tf.range(bounds[n], bounds[n + 1], 16)[None] for n in range(len(examples)))
    return [task.masked_lm(hidden, own, words.value).numpy()[:, ::499] for own in places]


@slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_models_give_the_logits_of_transformers(name, hub, manual, run, tmp_path):
    """At a few positions float32 cannot hold 1e-4, in `transformers` either."""
    hub(name, "model.safetensors")
    task, tokenizer = opened(name), shardmill.load_tokenizer(name)
    ids = tokenizer.encode(manual.read_text()[:20_000]).ids
    sizes = (40, 200, PUBLISHED[name] - 2)
    examples = [[tokenizer.cls_id, *ids[size : 2 * size], tokenizer.sep_id] for size in sizes]
    exported = tmp_path / "exported"
    assert run("export", model_dir=name, format="huggingface", output_dir=exported).status == 0
    ours = [*(logits_of(task, one)[0] for one in examples), *logits_of(task, *examples[:2])]

    def theirs(folder, contents, trials):
        request = {"examples": examples, "trials": trials}
        ask = functools.partial(oracle, "transformers_logits", request | {"folder": folder})
        return recorded("transformers_logits", [request, contents], ask)

    published = theirs(name, [name, tokenizer.hub_source], trials=6)
    for own, example in zip(ours, (0, 1, 2, 0, 1), strict=True):
        gaps = np.abs(own - published[example]["logits"]).max(axis=1)
        assert np.median(gaps) < 1e-4
        np.testing.assert_array_less(gaps, 1e-4 + 3 * np.array(published[example]["rounding"]))
    loaded = [exported / "config.json", exported / "model.safetensors"]
    for again, first in zip(theirs(str(exported), loaded, trials=0), published, strict=True):
        np.testing.assert_allclose(again["logits"], first["logits"], rtol=0, atol=1e-4)
    shutil.rmtree(exported)


@pytest.mark.parametrize("family", CONFIGS)
def test_no_token_of_a_packed_sequence_sees_another_example(family, tmp_path):
    config = dataclasses.replace(
        encoder_config_named(str(config_file(tmp_path, family))), vocab_size=50
    )
    encoder, rng = family_named(family).make_encoder(config), np.random.default_rng(0)
    for weight in encoder.weights:
        weight.assign(rng.normal(0, 0.3, weight.shape))

    def hidden(ids, **more):
        ids = tf.constant([ids], tf.int32)
        return encoder({"input_ids": ids, "input_mask": tf.ones_like(ids), **more})[0].numpy()

    examples = [rng.integers(50, size=size).tolist() for size in (3, 17, 9)]
    packed = hidden(
        [t for one in examples for t in one], example_lengths=tf.constant([[3, 17, 9, 0]])
    )
    np.testing.assert_allclose(packed, np.concatenate(list(map(hidden, examples))), atol=1e-5)


@slow
@pytest.mark.parametrize("family", CONFIGS)
def test_pretraining_and_fine_tuning_are_the_same_on_both_engines(
    family, run, run_on_jax, tmp_path
):
    release.write_inputs(tmp_path)
    tokenizer, start = saved("roberta", tmp_path), {"model_config": config_file(tmp_path, family)}
    recipe = {"optimizer": "stable_adamw", "adam_beta2": 0.98, "decay": "wsd", "dropout": 0.1}
    for name, prepare, config, settings in release.jobs(tmp_path):
        if name in ("dynamic_packed", "classification"):
            prepare(config(tokenizer=tokenizer, output_dir=tmp_path / name, **settings))
            flags = release.training_flags(tmp_path, name) | recipe | start
            assert run("train", output_dir=tmp_path / f"{name} tf", **flags).status == 0
            run_on_jax("train", output_dir=tmp_path / f"{name} jax", num_replicas=2, **flags)
            expected = losses_of(tmp_path / f"{name} tf")
            assert losses_of(tmp_path / f"{name} jax") == pytest.approx(expected, abs=1e-4)
            start["init_checkpoint"] = tmp_path / f"{name} tf"
    filled = shardmill.load_model(tmp_path / "dynamic_packed tf").predict(["the <mask> on [MASK]"])
    assert len(filled[0]["masks"]) == 2


@slow
@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("roberta", "tables_sqa"),
        ("roberta", "headlines"),
        ("modernbert", "headlines"),
        ("modernbert", "squad"),
    ],
)
def test_the_other_tasks_train_on_them(family, name, run, tmp_path):
    release.write_inputs(tmp_path)
    _, prepare, config, settings = next(job for job in release.jobs(tmp_path) if job[0] == name)
    settings |= {"max_seq_length": 64} if name == "tables_sqa" else {}
    prepare(config(tokenizer=saved("roberta", tmp_path), output_dir=tmp_path / name, **settings))
    config_file(tmp_path, family)
    flags = release.training_flags(tmp_path, name) | {"dropout": 0, "num_train_steps": 30}
    assert run("train", output_dir=tmp_path / "run", **flags).status == 0
    assert np.mean((losses := losses_of(tmp_path / "run"))[-5:]) < 0.9 * losses[0]


def test_modernbert_refuses_tables_and_settings_that_it_lacks(every_task, run, tmp_path):
    flags = {"data_dir": every_task[0] / "tables_sqa", "output_dir": tmp_path / "run"}
    assert "modernbert does not have" in run("train", model_config="modernbert-tiny", **flags).error
    scaled = {"rope_parameters": {"full_attention": {"rope_type": "yarn"}}}
    uneven = {"layer_types": ["sliding_attention", "full_attention"]}
    for change in ({"mlp_bias": True}, {"classifier_pooling": "max"}, scaled, uneven):
        (tmp_path / "own.json").write_text(json.dumps(SMALL | CONFIGS["modernbert"] | change))
        assert next(iter(change)) in run("train", model_config=tmp_path / "own.json", **flags).error


def test_warmup_stable_decay(train, tmp_path):
    train(
        decay="wsd",
        decay_proportion=0.3,
        warmup_proportion=0.2,
        learning_rate=0.01,
        num_train_steps=10,
    )
    shares = [0.5, *[1] * 6, *(1 - (n / 4) ** 0.5 for n in (1, 2, 3))]
    assert [line["learning_rate"] / 0.01 for line in log_of(tmp_path / "run")] == pytest.approx(
        shares
    )


def test_stable_adamw_equals_optimis():
    rng = random.Random(0)
    start, *gradients = (
        [[rng.gauss(0, size) for _ in range(3)] for _ in range(2)] for size in (1, 0.1, 0.1, 9, 0.1)
    )
    expected = recorded_oracle("optimi_steps", {"start": start, "gradients": gradients})
    slots = Slots(tf.constant(start), tf.zeros((2, 3)), tf.zeros((2, 3)))
    for count, gradient in enumerate(gradients, 1):
        slots = StableAdamW(0.1, 1e-6, 0.98).update(
            slots, tf.constant(gradient), 0.05, float(count)
        )
    np.testing.assert_allclose(slots.weight, expected, atol=1e-6)


def test_a_dataset_without_the_checkpoints_added_tokens_still_trains(train, tuned, tmp_path):
    folder = shutil.copytree(tuned / "model", tmp_path / "start")
    size = shardmill.load_tokenizer(folder).vocab_size
    (folder / "added_tokens.json").write_text(json.dumps({"covid19": size}))
    outcome = train(init_checkpoint=folder, model_config=None, num_train_steps=1)
    assert outcome.status == 0 and "without the added tokens" in outcome.err
