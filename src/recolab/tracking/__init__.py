"""MLflow: one flat run for each model."""
