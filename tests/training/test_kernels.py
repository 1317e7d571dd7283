"""TensorFlow's kernels for a CPU compute what its plain operations do."""

import numpy as np
import pytest
import tensorflow as tf

from shardmill.training.engines.tensorflow.kernels import TensorFlowKernels


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("bfloat16", 2**-8)])
def test_gelu_and_its_gradient_are_exact_to_their_precision(dtype, tolerance):
    def with_gradient(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        return tf.cast([y, tape.gradient(y, x)], "float64"), y.dtype

    x = tf.cast(np.r_[-1e4, np.linspace(-8, 8, 1001), 1e4], dtype)
    found, kind = with_gradient(TensorFlowKernels(on_cpu=True).gelu, x)
    expected, _ = with_gradient(tf.nn.gelu, tf.cast(x, "float64"))
    assert kind == dtype
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=2e-6)
