"""Files of rows: CSV, TSV, JSON and Parquet, and how their columns are found."""
