"""The interface of a model, the registry, and the built-in models."""
