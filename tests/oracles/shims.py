"""Lets the TensorFlow 1 reference packages import on TensorFlow 2."""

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


def serve(answer):
    print(json.dumps(answer(**json.load(sys.stdin))))
