"""Each module here has a `rows()` that yields lines of the benchmark table."""
