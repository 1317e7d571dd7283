"""Turns the bytes of users' files into text."""

from shardmill.text_encoding.formats import PARQUET_MAGIC, TextFormat, decode, sniff
from shardmill.text_encoding.repairs import (
    KEEP_INVALID,
    REPAIR_REASONS,
    UTF_8,
    is_utf_8,
    repair_utf_8,
    to_utf_8,
)
from shardmill.text_encoding.reporting import collecting_encodings, report_detected

__all__ = [
    "KEEP_INVALID",
    "PARQUET_MAGIC",
    "REPAIR_REASONS",
    "UTF_8",
    "TextFormat",
    "collecting_encodings",
    "decode",
    "is_utf_8",
    "repair_utf_8",
    "report_detected",
    "sniff",
    "to_utf_8",
]
