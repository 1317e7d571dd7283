"""`merge`: one dataset from several, and from the records of older scripts."""
