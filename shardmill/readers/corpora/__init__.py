"""Reads a corpus in any format as documents, in ranges that workers can read independently."""
