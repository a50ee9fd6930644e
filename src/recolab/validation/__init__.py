"""Validating the data with Great Expectations before any model is trained on it."""
