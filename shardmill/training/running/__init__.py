"""A training run: its plan, its folder, and the outer loop."""
