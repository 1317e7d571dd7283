"""The table of speeds: shardmill beside the tools that it replaces, and its own start."""
