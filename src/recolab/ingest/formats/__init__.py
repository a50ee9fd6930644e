"""Readers for each file format. They return tables whose cells are not yet parsed."""
