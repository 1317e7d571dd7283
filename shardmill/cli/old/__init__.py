"""Runs the command lines of the BERT, ALBERT, ALBERT-TF2.0, NQ and TAPAS scripts."""
