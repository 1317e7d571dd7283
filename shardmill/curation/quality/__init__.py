"""The quality rules of Gopher, C4 and FineWeb, for text in any script."""

from shardmill.curation.quality.presets import REASONS, apply_quality

__all__ = ["REASONS", "apply_quality"]
