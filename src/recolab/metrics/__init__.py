"""Metrics as pure functions of arrays. They see lists and numbers, never models."""
