"""From shards to batches.

Local and gs:// data takes TensorFlow ops alone, since a remote TPU worker cannot call Python.
"""
