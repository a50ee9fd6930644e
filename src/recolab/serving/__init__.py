"""Serve one model over HTTP, from memory."""
