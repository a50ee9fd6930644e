from pathlib import Path

import pytest
from dvc.utils.serialize import dump_yaml, load_yaml

from recolab.pipeline.config import Experiment, read_params
from recolab.yaml_text import as_yaml

IDS = ["NO", "yes", "on", "0316666343", "0155061224", "1e3", "12:30", "null"]


def experiment(text):
    Path("params.yaml").write_text(text)
    return Experiment.check(read_params(Path("params.yaml")), "params.yaml")


def test_ids_stay_as_they_were_typed():
    typed = ["NO", "off", "0316666343", "010", "1_000", "0x1F", "17"]
    assert experiment(f"data: {{exclude_items: [{', '.join(typed)}]}}").data.exclude_items == typed


def test_dvc_and_recolab_read_what_the_other_wrote():
    values = {"data": {"exclude_items": IDS}, "settings": {"mf": {"learning_rate": 1e-5}}}
    dump_yaml("theirs.yaml", values)
    Path("ours.yaml").write_text(as_yaml(values))
    assert read_params(Path("theirs.yaml")) == load_yaml("ours.yaml") == values


def test_a_file_in_the_spelling_of_yaml_1_1_keeps_its_meaning():
    found = experiment("allow_seen: yes\nk: 5\ndata: {header: no, positive: yes}\nk: 7\n")
    assert (found.allow_seen, found.data.header, found.k) == (True, False, 7)
    assert found.data.positive == "True,yes"


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB, "aliases"),
        ("a: &a [*a]", "nested too deeply"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("seed: 1\nname: 2024-02-30", "line 2 has 2024-02-30"),
        ("#" * 2**21, "too large"),
        ("a: [", "Cannot read"),
    ],
    ids=["aliases", "cycle", "depth", "date", "size", "syntax"],
)
def test_a_bad_config_is_refused_with_its_name_and_the_cause(cli, text, cause):
    Path("config.yaml").write_text(text)
    status, _, error = cli("run", "--config", "config.yaml")
    assert status == 2
    assert "config.yaml" in error
    assert cause in error
