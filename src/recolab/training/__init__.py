"""Hold-outs, early stopping and hyperparameter tuning, for any model."""
