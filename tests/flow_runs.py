"""Reading the latest flow run from the tests' Prefect server, as its UI would."""

from urllib.parse import urlsplit

from commands import ask, until
from recolab.flows.temporary import temporary_server


def api(path, body=None):
    return ask(urlsplit(temporary_server.api_url).port, f"/api/{path}", body)


def latest_run():
    return api("flow_runs/filter", {"sort": "START_TIME_DESC", "limit": 1})[0]["id"]


def drawn(last):
    """Return the latest flow run's parents and states, by task, once `last` has ended."""
    flow_run = latest_run()

    def ended():
        found = api("task_runs/filter", {"flow_runs": {"id": {"any_": [flow_run]}}})
        states = {run["name"]: run["state_name"] for run in found}
        return last in states and not {"Pending", "Running"} & set(states.values()) and states

    states = until(ended, 60)
    nodes = dict(api(f"flow_runs/{flow_run}/graph-v2")["nodes"])
    # A label is the task's name, a dash, and the run's name.
    names = {key: node["label"].rpartition(" - ")[2] for key, node in nodes.items()}
    parents = {names[key]: {names[p["id"]] for p in node["parents"]} for key, node in nodes.items()}
    return parents, states


def artifacts():
    found = api("artifacts/filter", {"flow_runs": {"id": {"any_": [latest_run()]}}})
    return {artifact["key"]: artifact["data"] for artifact in found}
