"""Runs the TensorFlow 1 reference packages as oracles, on TensorFlow 2."""

import functools
import importlib
import json
import sys
from unittest import mock

import tensorflow as tf
from absl import flags


def reference(name):
    for missing in ("tensorflow.contrib", "albert.optimization", "bert.optimization"):
        sys.modules.setdefault(missing, mock.MagicMock())
    tf.contrib = sys.modules["tensorflow.contrib"]
    module = importlib.import_module(name)
    module.tf = tf.compat.v1
    flags.FLAGS.mark_as_parsed()
    return module


def remembering(module, tokenizer):
    """Has a WordPiece tokenizer work out each character and word once. These steps are pure."""
    steps = {
        module: ("_is_control", "_is_whitespace", "_is_punctuation"),
        tokenizer.basic_tokenizer: ("_is_chinese_char", "_run_strip_accents", "_run_split_on_punc"),
        tokenizer.wordpiece_tokenizer: ("tokenize",),
    }
    for owner, names in steps.items():
        for name in names:
            setattr(owner, name, functools.cache(getattr(owner, name)))
    return tokenizer


def serve(answer):
    print(json.dumps(answer(**json.load(sys.stdin))))
