"""`inspect`: prints a dataset's summary and decoded examples."""
