"""`report`: writes an HTML page about a dataset or a training run."""
