"""How many records the reference packages' own input functions find, and BERT's own model."""

import os
from unittest import mock

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import tensorflow as tf
from absl import flags

from tests.oracles.shims import reference, serve


def _module(name):
    for flag in list(flags.FLAGS):  # The scripts' flags collide.
        if "absl" not in flags.FLAGS.find_module_defining_flag(flag, "absl"):
            delattr(flags.FLAGS, flag)
    module = reference(name)
    module.contrib_data = tf.data.experimental
    module.tf = mock.Mock(wraps=tf.compat.v1, int64=tf.int64, int32=tf.int32, float32=tf.float32)
    module.tf.contrib = mock.Mock(data=tf.data.experimental)
    return module


def read(module, function, arguments):
    input_fn = getattr(_module(module), function)(**arguments, is_training=False)
    batches = input_fn({"batch_size": 7})
    if module.endswith("pretraining"):  # It repeats without end.
        return {name: list(rows.shape) for name, rows in next(iter(batches)).items()}
    return sum(len(batch["input_ids"]) for batch in batches)


def garden(function, arguments):
    from official.legacy.bert import input_pipeline

    batches = getattr(input_pipeline, function)(**arguments, batch_size=1)
    return sum(1 for _ in batches.take(1000))


serve(lambda calls: [globals()[name](*arguments) for name, *arguments in calls])
