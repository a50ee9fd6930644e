"""A saved view of an experiment, since MLflow's table starts with no metric and no tag shown."""

import json
import time

LEADERBOARD_TAG = "mlflow.sharedViewState.leaderboard"


def leaderboard_view(metrics: list[str], ascending: bool) -> str:
    """Return the tag's value, as the UI writes it. The runs are sorted by the first metric."""
    columns = [
        "attributes.`Dataset`",
        *(f"metrics.`{name}`" for name in metrics),
        "params.`setup`",
        "tags.`standing`",
        "tags.`rank`",
    ]
    state = {
        "searchFilter": "tags.standing != ''",
        "orderByKey": f"metrics.`{metrics[0]}`",
        "orderByAsc": ascending,
        "selectedColumns": columns,
    }
    now = int(time.time() * 1000)
    return json.dumps({"name": "Leaderboard", "createdAt": now, "state": json.dumps(state)})
