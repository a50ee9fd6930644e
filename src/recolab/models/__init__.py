"""The Model contract, the registry, and one file for each model."""
