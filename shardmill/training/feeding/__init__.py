"""From shards to batches, in TensorFlow ops alone: a remote TPU worker cannot call Python."""
