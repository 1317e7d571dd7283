"""File formats to the inputs of each task."""
