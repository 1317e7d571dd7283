"""Corpora: from files of any format to documents, in stretches that workers can share."""
