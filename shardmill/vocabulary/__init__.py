"""`train_vocab`: from a corpus to a folder that serves as a tokenizer."""
