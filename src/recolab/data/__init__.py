"""What models see: id maps, features, splits and the training data."""
