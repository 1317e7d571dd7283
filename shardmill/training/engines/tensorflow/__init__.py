"""The TensorFlow engine, on `tf.distribute`."""
