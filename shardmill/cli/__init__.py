"""The command line: a view of the configs. Nothing beneath it reads a flag."""
