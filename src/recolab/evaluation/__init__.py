"""Training and judging models through the contract alone."""
