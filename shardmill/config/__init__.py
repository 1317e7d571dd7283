"""Each command's settings, with their defaults and help. Importing them loads nothing heavy."""
