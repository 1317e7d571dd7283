"""Turns token ids into examples, with schemas and plain or compiled functions that do no I/O."""
