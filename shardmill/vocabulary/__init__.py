"""`train_vocab`: trains a tokenizer on a corpus, and saves it in a folder."""
