"""Our models against `transformers`, from every format of checkpoint."""

import json
import re
import shutil

import h5py
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import load_file, save_file

import shardmill
from shardmill import ShardmillError
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.loading import load_weights
from shardmill.training.model_loading import make_model
from tests.support import oracle, slow, write_vocab
from tests.training.conftest import QUIET, SMALL
from tests.training.support import weights_of

INPUTS = {
    "input_ids": [[2, 40, 41, 3, 42, 43, 3, 0], [2, 50, 51, 52, 3, 0, 0, 0]],
    "attention_mask": [[1, 1, 1, 1, 1, 1, 1, 0], [1, 1, 1, 1, 1, 0, 0, 0]],
    "token_type_ids": [[0, 0, 0, 0, 1, 1, 1, 0], [0] * 8],
}
RELEASED = {
    "bert-tiny": "google/bert_uncased_L-2_H-128_A-2",
    "albert": "albert/albert-base-v2",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
TASKS = ("pretraining", "classification")
COMMON = {**SMALL, "vocab_size": 112, "hidden_act": "gelu_new"}
RANDOM = {
    "bert": {"model_type": "bert", **COMMON},
    "albert": {"model_type": "albert", "embedding_size": 8, **COMMON},
    "groups": {
        "model_type": "albert",
        **COMMON,
        "embedding_size": 8,
        "num_hidden_layers": 4,
        "num_hidden_groups": 2,
        "inner_group_num": 2,
    },
}
# From Hugging Face's names to Google's, and from those to ALBERT-TF2.0's.
TO_GOOGLE = [
    (r"^albert\.", "bert."),
    (r"^predictions\.(dense|LayerNorm)", r"cls.predictions.transform.\1"),
    (r"^(cls\.)?predictions\.bias", "cls.predictions.output_bias"),
    (r"^sop_classifier\.classifier", "cls.seq_relationship"),
    (r"^(cls\.seq_relationship\.|)(classifier\.)?weight$", r"\1output_weights"),
    (r"^(cls\.seq_relationship\.|)(classifier\.)?bias$", r"\1output_bias"),
    (r"albert_layer_groups\.(\d)\.albert_layers\.(\d)", r"transformer.group_\1.inner_group_\2"),
    (r"(group_\d)\.attention\.(query|key|value)", r"\1.attention_1.self.\2"),
    (r"(group_\d)\.attention\.dense", r"\1.attention_1.output.dense"),
    (r"(group_\d)\.attention\.LayerNorm", r"\1.LayerNorm"),
    (r"ffn_output", "ffn_1.intermediate.output.dense"),
    (r"\.ffn\.", ".ffn_1.intermediate.dense."),
    (r"full_layer_layer_norm", "LayerNorm_1"),
    (r"pooler\.(weight|bias)", r"pooler.dense.\1"),
    (r"layer\.(\d)", r"layer_\1"),
    (r"(LayerNorm(_1)?)\.weight", r"\1.gamma"),
    (r"(LayerNorm(_1)?)\.bias", r"\1.beta"),
    (r"_embeddings\.weight", "_embeddings"),
    (r"\.weight$", ".kernel"),
    (r"\.", "/"),
]
TO_TF2 = [
    ("bert/embeddings/word_embeddings", "bert/word_embeddings/embeddings"),
    ("embeddings/token_type_embeddings", "embedding_postprocessor/type_embeddings"),
    ("embeddings/position_embeddings", "embedding_postprocessor/position_embeddings"),
    ("embeddings/LayerNorm", "embedding_postprocessor/layer_norm"),
    ("encoder/embedding_hidden", "embedding_postprocessor/embedding_hidden"),
    ("transformer/group_0/inner_group_0", "shared_layer"),
    ("attention_1/self", "self_attention"),
    ("attention_1/output/dense", "self_attention_output"),
    ("shared_layer/LayerNorm_1", "shared_layer/output_layer_norm"),
    ("shared_layer/LayerNorm", "shared_layer/self_attention_layer_norm"),
    ("ffn_1/intermediate/output/dense", "output"),
    ("ffn_1/intermediate/dense", "intermediate"),
    ("pooler/dense", "pooler_transform"),
    ("^bert/", "albert_model/albert_model/"),
    ("^cls/", "cls/cls/"),
    ("$", ":0"),
]


def inputs_for(source):
    """A released model gets real text: on arbitrary ids, ALBERT's float32 logits are 5e-4 from
    its float64 ones in `transformers` itself."""
    if not isinstance(source, str):
        return INPUTS
    tokenizer = shardmill.load_tokenizer(source)
    a, b, c = (tokenizer.encode(text).ids for text in ("it works", "we left", "what a day"))
    cls, sep = tokenizer.cls_id, tokenizer.sep_id
    return INPUTS | {"input_ids": [[cls, *a, sep, *b, sep, 0], [cls, *c, sep, 0, 0, 0]]}


def ask_transformers(sources, folder):
    cases = {
        (name, task): (source, task, folder / f"{name}-{task}", inputs_for(source))
        for name, source in sources.items()
        for task in TASKS
    }
    answers = oracle("transformers_models", {"cases": list(cases.values())})
    return {key: (cases[key][2], answer) for key, answer in zip(cases, answers, strict=True)}


@pytest.fixture(scope="module")
def random_models(tmp_path_factory):
    return ask_transformers(RANDOM, tmp_path_factory.mktemp("random"))


@pytest.fixture(scope="module")
def released(hub, tmp_path_factory):
    for name in RELEASED.values():
        hub(name, "model.safetensors")
    return ask_transformers(RELEASED, tmp_path_factory.mktemp("released"))


def outputs_of(path, inputs=INPUTS):
    source = open_checkpoint(str(path))
    task = make_model(source.spec)
    assert load_weights(task.weights(), source.spec, source) == []
    features = dict(zip(task.token_features, map(tf.constant, inputs.values()), strict=True))
    hidden = task.encode(features, None)
    if source.spec.task == "classification":
        return [hidden, task.classifier(task.pooler(hidden))]
    words = tf.convert_to_tensor(task.encoder.embeddings.word_embeddings.embeddings)
    masked = tf.reshape(task.masked_lm(hidden, tf.constant([[1, 2]] * 2), words), (2, 2, -1))
    if source.spec.objective == "mlm":
        return [hidden, masked]
    return [hidden, masked, task.sentence_order(task.pooler(hidden))]


def assert_close(ours, theirs):
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=0, atol=1e-4)


def renamed(name, rules):
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def as_google(folder):
    """Returns the weights and the config as Google's scripts store them."""
    stored = load_file(folder / "model.safetensors")
    weights = {renamed(n, TO_GOOGLE): value for n, value in stored.items() if "decoder" not in n}
    config = json.loads((folder / "config.json").read_text())
    del config["model_type"]
    weights = {n: value.T if n.endswith("kernel") else value for n, value in weights.items()}
    return weights, json.dumps(config | {"hidden_act": "gelu"})


def save_tf1(weights, prefix):
    slots = {f"{name}/adam_m": 0 * value for name, value in weights.items()} | {"global_step": 7}
    variables = {name: tf.Variable(value) for name, value in (weights | slots).items()}
    tf.compat.v1.train.Saver(variables).save(None, str(prefix))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", RELEASED)
@slow
def test_released_models_give_the_outputs_of_transformers(released, name, task):
    folder, expected = released[name, task]
    assert_close(outputs_of(folder, inputs_for(RELEASED[name])), expected)


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_model_loads_by_name(released, name):
    outputs = outputs_of(RELEASED[name], inputs_for(RELEASED[name]))
    assert_close(outputs[:1], released[name, "pretraining"][1][:1])


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", RANDOM)
@slow
def test_hugging_faces_and_googles_checkpoints_give_the_same(random_models, name, task, tmp_path):
    folder, expected = random_models[name, task]
    weights, config = as_google(folder)
    save_tf1(weights, tmp_path / "model.ckpt-best")
    (tmp_path / "bert_config.json").write_text(config)
    for path in (
        folder,
        tmp_path,
        tmp_path / "model.ckpt-best",
        tmp_path / "model.ckpt-best.index",
    ):
        assert_close(outputs_of(path), expected)


def test_a_hub_module_and_its_h5_files_give_the_same(random_models, tmp_path):
    folder, expected = random_models["albert", "pretraining"]
    weights, config = as_google(folder)
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets" / "albert_config.json").write_text(config)
    save_tf1(weights, tmp_path / "variables" / "variables")
    for file, kept in (("tf2_model_full.h5", ""), ("tf2_model.h5", "bert/")):
        with h5py.File(tmp_path / file, "w") as h5:
            for name in (name for name in weights if name.startswith(kept)):
                h5[renamed(name, TO_TF2)] = weights[name]
    assert_close(outputs_of(tmp_path), expected)
    assert_close(outputs_of(tmp_path / "tf2_model_full.h5"), expected)
    bare, full = (open_checkpoint(str(tmp_path / f"tf2_model{end}.h5")) for end in ("", "_full"))
    for name in make_model(full.spec).weights():
        if name.startswith(("encoder", "pooler")):
            np.testing.assert_array_equal(bare.read(name), full.read(name))
        else:
            assert bare.read(name) is None


@slow
def test_the_tuned_distilbert_gets_the_score_on_its_card(data, hub, tmp_path):
    name = RELEASED["distilbert"]
    hub(name, "model.safetensors")
    header, *rows = (data / "glue" / "SST-2" / "dev.tsv").read_bytes().splitlines()
    for split in ("train", "dev"):  # In the order of their lengths, they need half the time.
        (tmp_path / f"{split}.tsv").write_bytes(b"\n".join([header, *sorted(rows, key=len)]))
    out = tmp_path / "out"
    config = shardmill.GlueConfig(
        task_name="SST-2", data_dir=tmp_path, tokenizer=name, output_dir=out
    )
    shardmill.prepare_glue(config, QUIET)
    scores = shardmill.evaluate(shardmill.EvaluateConfig(model_dir=name, data_dir=out))
    assert (scores["examples"], scores["accuracy"]) == (872, 794 / 872)


def test_checkpoints_that_cannot_be_read_say_how_to_convert_them(tmp_path):
    prefix = tf.train.Checkpoint(model=tf.Variable(1.0)).save(str(tmp_path / "ctl_step_9.ckpt"))
    with pytest.raises(ShardmillError, match="save_weights"):
        open_checkpoint(prefix)
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch" / "pytorch_model.bin").write_bytes(b"cos\nsystem\n")
    with pytest.raises(ShardmillError, match=r"pickle.*save_pretrained"):
        open_checkpoint(str(tmp_path / "torch"))


@pytest.fixture
def copy(tuned, tmp_path):
    return shutil.copytree(tuned / "model", tmp_path / "copy")


def test_loading_is_strict(train, copy):
    assert "describes another model" in train(init_checkpoint=copy, model_config="bert-tiny").error
    weights = load_file(copy / "model.safetensors")
    deeper = weights | {"encoder.blocks.2.query.kernel": np.zeros((16, 16), "f")}
    save_file(deeper, copy / "model.safetensors")
    assert "more layers than its config" in train(init_checkpoint=copy).error
    save_file(weights | {"encoder.blocks.1.mix.bias": np.zeros(3, "f")}, copy / "model.safetensors")
    assert (
        "mix.bias has the shape (3,), but the config asks for (16,)"
        in train(init_checkpoint=copy).error
    )
    del weights["encoder.blocks.1.mix.bias"]
    save_file(weights, copy / "model.safetensors")
    assert (
        "lacks the encoder's weight encoder.blocks.1.mix.bias" in train(init_checkpoint=copy).error
    )
    (copy / "model.safetensors").write_bytes((copy / "model.safetensors").read_bytes()[:-10])
    assert "cannot be read" in train(init_checkpoint=copy).error


def test_another_vocabulary_is_refused_and_a_longer_one_grows_the_model(
    train, copy, classify, letters, tmp_path
):
    pieces, rows = letters.read_text().split()[5:], "text,label\na,wet\nb,dry\n"
    other, longer = (
        classify(rows, tokenizer=write_vocab(tmp_path / f"{n}.txt", vocab), max_seq_length=8)
        for n, vocab in enumerate([pieces[::-1], [*pieces, "snow"]])
    )
    assert "id 5 is '!' there and '##ing' here" in train(init_checkpoint=copy, data_dir=other).error
    assert "Fresh: none" in train(init_checkpoint=copy, data_dir=longer, learning_rate=0).err
    name = "encoder.embeddings.words.embeddings"
    before = load_file(copy / "model.safetensors")[name]
    np.testing.assert_array_equal(weights_of(tmp_path / "run")[name][:-1], before)
    (copy / "vocab.txt").unlink()
    assert (
        "word embeddings, but" in train(init_checkpoint=copy, data_dir=longer, overwrite=True).error
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"hidden_size": 16,\n}', "line 2"),
        ("[" * 100_000, "not a model's config"),
        (json.dumps({"hidden_size": 16}), "lacks intermediate_size"),
        (json.dumps(SMALL | {"hidden_size": "16"}), "sets hidden_size to '16'"),
        (json.dumps(SMALL | {"num_attention_heads": 3}), "must divide hidden_size"),
        (json.dumps(SMALL | {"model_type": "deberta"}), "model_type to 'deberta'"),
        (json.dumps(SMALL | {"num_hidden_layers": 10**9}), "the limit"),
        (json.dumps(SMALL | {"max_position_embeddings": 8}), "only 8 positions"),
    ],
    ids=range(8),
)
def test_a_config_that_cannot_serve_says_why(train, tmp_path, text, message):
    (tmp_path / "model.json").write_text(text, encoding="utf-8-sig")
    assert message in train(model_config=tmp_path / "model.json").error
