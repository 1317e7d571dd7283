"""`prepare_corpus`, which reads and cleans a corpus and stops at its text."""
