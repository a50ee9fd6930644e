"""Serve models over HTTP, from memory."""
