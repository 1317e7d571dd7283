"""`merge`: combines datasets, and TFRecord files from the older BERT and ALBERT scripts.

Each dataset or file that is merged is a member. A file from the older scripts is adopted: it is
scanned, and then treated as a dataset with one shard.
"""
