"""The encoder that every model shares, and the heads on top of it."""
