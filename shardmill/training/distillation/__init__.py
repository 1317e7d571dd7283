"""Teaches a small model to imitate a large one, by TinyBERT's recipe."""
