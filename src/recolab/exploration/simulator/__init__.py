"""The feedback loop, in a world where the truth is known."""
