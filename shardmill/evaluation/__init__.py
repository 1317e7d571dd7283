"""Metrics, their uncertainty, and the analysis of mistakes. Nothing here needs a framework."""
