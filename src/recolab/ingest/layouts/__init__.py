"""Readers for the file layouts in which public datasets are published."""
