"""Policies that explore, a simulator of the feedback loop, and estimates from logs."""
