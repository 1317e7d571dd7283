"""The encoders, the heads that several tasks share, and checkpoint formats."""

from shardmill.framework import load_framework

load_framework()
