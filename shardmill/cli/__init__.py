"""The command line, generated from the configs. No other package reads a flag."""
