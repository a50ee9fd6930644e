"""download, validate, split, train, evaluate and report. Prefect and DVC both call these."""
