"""The stored format of a dataset: its records, shards, indexes and manifest."""
