"""Questions about tables, in the released layouts, in SQA's TSV, and as Interactions."""
