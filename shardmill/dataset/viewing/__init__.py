"""`inspect` and `report`: datasets and runs, shown to people."""
