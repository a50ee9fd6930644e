"""Reading files, downloads and DataFrames into a `Dataset`."""
