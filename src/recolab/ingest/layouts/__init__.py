"""The layouts in which public datasets are published."""
