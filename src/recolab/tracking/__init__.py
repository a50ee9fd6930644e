"""MLflow: one flat run for each model, and the registry of champions."""
