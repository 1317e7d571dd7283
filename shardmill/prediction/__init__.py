"""Writes predictions: a line for each example, or the answer files of a reader."""
