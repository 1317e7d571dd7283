"""Reads a finished dataset as batches of NumPy arrays, for a model of any framework."""
