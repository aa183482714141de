"""Table files: CSV, TSV, xlsx and Parquet."""
