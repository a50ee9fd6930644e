"""Simulate the feedback loop in an environment whose true click probabilities are known."""
