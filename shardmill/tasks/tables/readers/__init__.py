"""Reads questions about tables from the released datasets, SQA-style TSV and Interactions."""
