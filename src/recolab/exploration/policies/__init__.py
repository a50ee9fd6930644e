"""Ways to choose a slate. Like models, they see integers."""
