"""`export_dataset`: a dataset in the formats of other training stacks."""
