"""Model folders with random weights, for tests that need no training."""

import numpy as np

import shardmill
from shardmill.features.natural_questions import MARKERS
from shardmill.features.tables.cells import with_empty
from shardmill.training.model.architecture import architecture_from
from shardmill.training.model.selection import SELECTIONS
from shardmill.training.model.spec import ModelSpec
from shardmill.training.tasks import make_task
from shardmill.training.weights.loading import load
from shardmill.training.weights.model_folder import save_model
from shardmill.training.weights.sources import open_source
from tests.training.conftest import SMALL

SPECS = {
    "classification": {"labels": ("dry", "wet", "<b>icy</b>"), "num_texts": 1},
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
    "table_qa": {"objective": "wtq", "selection": SELECTIONS["wtq"]},
    "table_entailment": {"objective": "tabfact", "labels": ("refuted", "entailed")},
    "table_pretraining": {"objective": "mlm"},
}


def random_model(folder, tokenizer, task, family="bert", length=64, sizes=None, **changes):
    tokenizer = shardmill.load_tokenizer(tokenizer)
    tokenizer = tokenizer.with_markers(MARKERS) if task == "nq" else tokenizer
    config = SMALL | {"model_type": family, "max_position_embeddings": length, "embedding_size": 8}
    config |= sizes or {}
    if task.startswith("table_"):
        tokenizer, config["model_type"] = with_empty(tokenizer), "tapas"
    encoder = architecture_from(config | {"vocab_size": tokenizer.vocab_size}, "")
    spec = ModelSpec(task=task, encoder=encoder, max_seq_length=length, **SPECS[task] | changes)
    rng = np.random.default_rng(0)
    weights = {
        name: (weight.numpy() + rng.normal(0, 0.3, weight.shape)).astype(np.float32)
        for name, weight in make_task(spec).weights().items()
    }
    save_model(str(folder), spec, tokenizer, weights, 0)
    return folder


def opened(folder):
    source = open_source(str(folder))
    load((task := make_task(source.spec)).weights(), source.spec, source)
    return task
