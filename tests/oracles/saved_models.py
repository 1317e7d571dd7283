"""What SavedModels answer in a process that cannot import shardmill."""

import json
import sys

import tensorflow as tf
import tensorflow_text  # noqa: F401

sys.modules["shardmill"] = None


def answer(folder, signature, inputs):
    model = tf.saved_model.load(folder)
    outputs = model.signatures[signature](
        **{name: tf.constant(own) for name, own in inputs.items()}
    )
    return {name: value.numpy().tolist() for name, value in outputs.items()}


print(json.dumps([answer(*case) for case in json.load(sys.stdin)["cases"]], default=bytes.decode))
