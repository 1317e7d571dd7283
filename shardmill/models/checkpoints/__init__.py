"""Weights on disk: our own models, and the checkpoints of others."""
