"""Scoring lists and predictions against held-out rows. Nothing here sees a model."""
