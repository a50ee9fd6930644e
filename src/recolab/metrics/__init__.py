"""Pure functions of arrays. They see lists and numbers, never models."""
