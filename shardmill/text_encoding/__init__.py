"""Turns the bytes of users' files into text."""

from shardmill.text_encoding.forms import PARQUET_MAGIC, TextForm, decode, sniff
from shardmill.text_encoding.repairs import KEEP_INVALID, REPAIR_REASONS, UTF_8, mend, to_utf_8
from shardmill.text_encoding.reporting import collecting, report

__all__ = [
    "KEEP_INVALID",
    "PARQUET_MAGIC",
    "REPAIR_REASONS",
    "UTF_8",
    "TextForm",
    "collecting",
    "decode",
    "mend",
    "report",
    "sniff",
    "to_utf_8",
]
