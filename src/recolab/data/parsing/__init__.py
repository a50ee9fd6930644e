"""Parsing headers and cells, for logs and for requests alike. Nothing here opens a file."""
