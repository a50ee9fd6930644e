"""Judge a live A/B test from the slate log."""
