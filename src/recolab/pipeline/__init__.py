"""A comparison: its config, and its steps as plain functions from paths to paths."""
