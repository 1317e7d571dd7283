"""Writing a dataset so that an interrupted job can resume. Pipelines and `merge` share this."""
