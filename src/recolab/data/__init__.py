"""Interactions as users hold them, and as models see them."""
