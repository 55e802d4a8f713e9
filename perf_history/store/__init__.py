"""The folder of immutable Parquet files that holds every measurement."""
