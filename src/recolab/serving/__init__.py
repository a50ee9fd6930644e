"""HTTP: one model, answered from memory."""
