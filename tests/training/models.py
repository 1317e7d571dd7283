"""Model folders with random weights, for tests that need no training."""

import dataclasses

import numpy as np

import shardmill
from shardmill.data.opening import open_dataset
from shardmill.models.checkpoints.checkpoint import open_checkpoint
from shardmill.models.checkpoints.loading import initialize_weights, load_weights
from shardmill.models.checkpoints.model_folder import save_model, spec_from_json, spec_to_json
from shardmill.models.config_files import encoder_config_named, parse_encoder_config
from shardmill.models.spec import ModelSpec
from shardmill.tasks.nq.examples import MARKERS
from shardmill.tasks.tables.cell_selection import CELL_SELECTION
from shardmill.tasks.tables.features.cells import with_empty_token
from shardmill.training.model_inputs import for_devices, select
from shardmill.training.model_loading import make_model, spec_to_train
from tests.training.conftest import SMALL

SPECS = {
    "classification": {"labels": ("dry", "wet", "<b>icy</b>"), "num_texts": 1},
    "multi_label": {"labels": ("dry", "wet", "icy"), "num_texts": 1},
    "tagging": {"labels": ("O", "B-X", "I-X", "B-Y", "I-Y"), "num_texts": 1},
    "choice": {},
    "pairs": {"num_texts": 1, "prompts": {"query": "q: "}},
    "regression": {"num_texts": 2},
    "pretraining": {"objective": "sop"},
    "squad": {"objective": "answerability", "doc_stride": 9, "null_score_diff_threshold": 9.0},
    "nq": {"doc_stride": 9, "max_query_length": 8},
    "headlines": {
        "objective": "nhnet",
        "len_title": 6,
        "max_num_articles": 3,
        "label_smoothing": 0.1,
    },
    "table_qa": {"objective": "wtq", "selection": dataclasses.asdict(CELL_SELECTION["wtq"])},
    "table_entailment": {"objective": "tabfact", "labels": ("refuted", "entailed")},
    "table_pretraining": {"objective": "mlm"},
}
_OF_FAMILY = {
    "roberta": {"pad_token_id": 0, "type_vocab_size": 1, "max_position_embeddings": 65},
    "modernbert": {"local_attention": 8, "classifier_pooling": "mean"},
}
_OF_FAMILY["xlm-roberta"] = _OF_FAMILY["roberta"]


def random_model(folder, tokenizer, task, family="bert", length=64, sizes=None, **changes):
    tokenizer = shardmill.load_tokenizer(tokenizer)
    tokenizer = tokenizer.with_markers(MARKERS) if task == "nq" else tokenizer
    config = SMALL | {"model_type": family, "max_position_embeddings": length, "embedding_size": 8}
    config |= _OF_FAMILY.get(family, {}) | (sizes or {})
    if task.startswith("table_"):
        tokenizer, config["model_type"] = with_empty_token(tokenizer), "tapas"
    encoder = parse_encoder_config(config | {"vocab_size": tokenizer.vocab_size}, "")
    spec = ModelSpec(task=task, encoder=encoder, max_seq_length=length)
    spec = spec_from_json(spec_to_json(spec) | SPECS[task] | changes, "")
    rng = np.random.default_rng(0)
    weights = {
        name: (weight.numpy() + rng.normal(0, 0.3, weight.shape)).astype(np.float32)
        for name, weight in make_model(spec).weights().items()
    }
    save_model(str(folder), spec, tokenizer, weights, 0)
    return folder


def fresh_model(data, config, **changes):
    """Returns a model for a dataset, with weights that are large enough to matter."""
    encoder = dataclasses.replace(encoder_config_named(str(config)), **changes)
    task = make_model(spec_to_train(open_dataset(str(data)), encoder, None))
    initialize_weights(task.weights(), 0.2, 0)
    return task


def first_batch(data, task, size, seed=None):
    batch = next(iter(shardmill.open_dataset(data).loader("train", size, seed=seed, epochs=None)))
    return for_devices(select(batch, (*task.token_features, *task.other_features)))


def opened(folder):
    source = open_checkpoint(str(folder))
    load_weights((task := make_model(source.spec)).weights(), source.spec, source)
    return task
