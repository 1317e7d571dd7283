"""Ids to examples: each task's schema, and plain or compiled functions that do no I/O."""
