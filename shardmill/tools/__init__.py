"""The commands that work on finished datasets."""
