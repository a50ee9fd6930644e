"""The cache of steps: damage is never taken for a result, and the size stays under its cap."""

import os
from pathlib import Path

import pandas as pd
import pytest

from recolab.errors import InputError
from recolab.pipeline.exchange import Exchange
from recolab.pipeline.hashing import CHECKSUMS, is_intact
from recolab.pipeline.step import Step
from recolab.pipeline.workspace import as_file, cached_folder, exclusive, pin_frames

SIZE = 100_000
HARMS = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[:30]),
    "emptied": lambda file: file.write_bytes(b""),
    "altered": lambda file: file.write_bytes(file.read_bytes().replace(b"w", b"v")),
    "missing": Path.unlink,
}


def write_weights(out):
    (out / "model").mkdir()
    (out / "model/weights").write_bytes(b"w" * SIZE)


def finished(name):
    step = Step(name, write_weights, {}, cached_folder)
    step.run_unless_done()
    return step


def backdate(folder, day):
    for file in folder.rglob("*"):
        os.utime(file, (86400 * day, 86400 * day))


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("file", ["model/weights", CHECKSUMS])
def test_a_damaged_entry_is_made_again(harm, file):
    step = finished("train")
    HARMS[harm](step.folder / file)
    assert not step.is_done
    step.run_unless_done()
    assert step.is_done
    assert (step.folder / "model/weights").read_bytes() == b"w" * SIZE


def test_a_step_may_hold_the_folder_of_another():
    outer = finished("train")
    Step("train", write_weights, {}, lambda _: outer.folder / "fold-2").run()
    assert outer.is_done


@pytest.mark.parametrize("harm", ["cut", "emptied", "altered"])
def test_a_damaged_archive_of_a_stopped_run_is_not_reused(harm):
    step, stopped = finished("train"), Exchange.open("storage")
    for key in ("good", "bad"):
        stopped.put(key, step.folder)
    HARMS[harm](Path(stopped.url, "bad.tar"))
    exchange = Exchange.open("storage")
    assert not exchange.has("bad")
    exchange.get("good", Path("fetched"))
    assert is_intact(Path("fetched"))


def test_the_entries_that_were_used_longest_ago_go_first(monkeypatch):
    steps = {name: finished(name) for name in "abcd"}
    for day, step in enumerate(steps.values()):
        backdate(step.folder, day)
    assert steps["a"].is_done  # which is a use
    monkeypatch.setenv("RECOLAB_MAX_CACHE_GB", str(3.5 * SIZE / 1e9))
    with exclusive():
        steps["e"] = finished("e")
    assert [name for name, step in steps.items() if step.folder.exists()] == ["a", "d", "e"]


def test_what_the_run_or_a_champion_needs_outlasts_any_cap(monkeypatch):
    needed, other = finished("needed"), finished("other")
    pinned, unpinned = (Path(as_file(pd.DataFrame({"user": [n]}), "log")) for n in (1, 2))
    pin_frames([pinned])
    as_file(pd.DataFrame({"user": [1]}), "log")  # comparing it again does not unpin it
    backdate(Path(".recolab"), 0)
    monkeypatch.setenv("RECOLAB_MAX_CACHE_GB", "0")
    with exclusive():
        with exclusive():  # as a flow does inside its command
            pass
        assert needed.is_done
    left = [path.exists() for path in (needed.folder, pinned, other.folder, unpinned)]
    assert left == [True, True, False, False]


@pytest.mark.parametrize("cap", ["10GB", "-1", "nan"])
def test_a_cap_that_is_no_size_is_refused(monkeypatch, cap):
    monkeypatch.setenv("RECOLAB_MAX_CACHE_GB", cap)
    with pytest.raises(InputError, match="number of gigabytes"), exclusive():
        pass
