"""Speed and memory, measured beside the reference scripts in one run."""
