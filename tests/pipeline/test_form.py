"""The schemas from which Prefect draws a deployment's form, and checks what is submitted."""

import pytest
from prefect.utilities.schema_tools import is_valid_schema, validate

from recolab import InputError
from recolab.exploration.policies.registry import POLICIES
from recolab.flows.compare import compare
from recolab.flows.retrain import retrain
from recolab.flows.score import score
from recolab.flows.simulate import simulate
from recolab.models.registry import MODELS
from recolab.pipeline.config import Experiment


@pytest.mark.parametrize(
    ("flow", "common", "key", "choices"),
    [
        (compare, ["dataset", "task", "models"], "models", [*MODELS, "all"]),
        (simulate, ["dataset", "policies", "model"], "policies", list(POLICIES)),
    ],
)
def test_common_fields_come_first_and_names_are_choices(flow, common, key, choices):
    fields = flow.parameters.properties
    assert sorted(fields, key=lambda name: fields[name]["position"])[:3] == common
    assert fields[key]["anyOf"][0]["items"]["enum"] == choices


@pytest.mark.parametrize("flow", [compare, simulate, retrain, score], ids=lambda flow: flow.name)
def test_each_field_is_described(flow):
    fields = flow.parameters.properties
    assert [name for name, field in fields.items() if not field.get("description")] == []


@pytest.mark.parametrize(
    ("parameters", "is_accepted"),
    [
        ({"models": ["mf", "neumf"]}, True),
        ({"models": ["all"]}, True),
        ({"models": {"rating": ["mf"], "ranking": ["all"]}}, True),
        ({"models": None, "task": "ranking"}, True),
        ({"models": ["nuemf"]}, False),
        ({"k": 0}, False),
    ],
)
def test_the_server_checks_what_is_submitted(parameters, is_accepted):
    is_valid_schema(schema := compare.parameters.model_dump_for_openapi())
    assert (not validate(parameters, schema)) == is_accepted


def test_all_may_be_ticked_beside_other_models_and_a_wrong_name_gets_a_suggestion():
    assert Experiment(models=["mf", "all"]).named_models("ranking") == list(MODELS)
    with pytest.raises(InputError, match="Did you mean 'neumf'"):
        Experiment.check({"models": ["all", "nuemf"]}, "compare")
