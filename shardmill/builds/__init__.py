"""Writes datasets so that an interrupted job can resume. Pipelines and `merge` both use it."""
