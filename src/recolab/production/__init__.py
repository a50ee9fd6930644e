"""After a comparison: champions, their retraining, and lists for everyone."""
