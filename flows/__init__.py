"""Every Prefect flow and task. Installed as `recolab.flows`."""
