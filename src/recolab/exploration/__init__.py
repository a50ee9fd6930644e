"""Exploration policies, a simulator of the feedback loop, and off-policy evaluation."""
