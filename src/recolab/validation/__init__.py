"""Great Expectations: the gate before training."""
