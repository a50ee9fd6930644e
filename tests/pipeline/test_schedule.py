"""The order of steps, what may run side by side, and what a deadline drops."""

import time
from contextlib import closing
from threading import Barrier, Lock

import pytest

from recolab.pipeline.schedule import Effort, Job, Schedule
from recolab.pipeline.workers import OutOfTimeError, Pool, Worker
from recolab.report.wording import roughly


def schedule_of(n_workers):
    """These jobs make no call, so the workers' processes never start."""
    return closing(Schedule(Pool([Worker() for _ in range(n_workers)], cores=2)))


def add(schedule, name, work, needs=(), is_local=False, **effort):
    job = Job(name, lambda make_call: work(name), list(needs), Effort(**effort), is_local)
    return schedule.add(job)


def finish(schedule, jobs):
    return [schedule.first_finished([job]).future.exception() for job in jobs]


def test_the_longest_group_goes_first_and_what_costs_nothing_is_not_kept_waiting():
    order = []
    with schedule_of(1) as schedule:
        single = add(schedule, "single", order.append, seconds=5)
        trial = add(schedule, "trial", order.append, seconds=2, group="tuned")
        train = add(schedule, "train", order.append, [trial], seconds=4, group="tuned")
        evaluate = add(schedule, "evaluate", order.append, [single])
        finish(schedule, [train, evaluate])
    assert order == ["trial", "single", "evaluate", "train"]


@pytest.mark.parametrize("n_workers", [0, 1])
def test_under_a_deadline_the_baseline_and_then_the_cheapest_go_first(n_workers):
    order = []
    with schedule_of(n_workers) as schedule:
        schedule.deadline = time.monotonic() + 1000
        jobs = [
            add(schedule, name, order.append, seconds=seconds, is_optional=name != "baseline")
            for name, seconds in {"huge": 2000, "slow": 50, "baseline": 3000, "quick": 1}.items()
        ]
        jobs.append(add(schedule, "after huge", order.append, jobs[:1]))
        errors = finish(schedule, jobs)
    assert order == ["baseline", "quick", "slow"]
    assert [isinstance(error, OutOfTimeError) for error in errors] == [1, 0, 0, 0, 1]
    assert "about 33 min" in str(errors[0])


def test_a_budget_weighs_all_the_folds_of_a_model():
    order = []
    with schedule_of(1) as schedule:
        schedule.deadline = time.monotonic() + 1000
        jobs = [
            add(schedule, name, order.append, seconds=seconds, is_optional=True, group=name)
            for name, n_folds, seconds in [("too many", 5, 300), ("many", 3, 20), ("one", 1, 30)]
            for _ in range(n_folds)
        ]
        errors = finish(schedule, jobs)
    assert order == ["one", "many", "many", "many"]
    assert "about 25 min" in str(errors[0])


def test_under_a_deadline_small_models_do_not_keep_a_large_incumbent_waiting():
    order = []
    with schedule_of(2) as schedule:
        schedule.deadline = time.monotonic() + 1000
        small = {"seconds": 1, "is_small": True}
        jobs = [add(schedule, "model", order.append, is_optional=True, **small) for _ in range(3)]
        jobs.append(add(schedule, "baseline", order.append, **small))
        jobs.append(add(schedule, "incumbent", order.append, seconds=100))
        finish(schedule, jobs)
    assert set(order[:2]) == {"baseline", "incumbent"}


def test_a_failed_fold_ends_its_models_other_folds():
    done = []
    with schedule_of(1) as schedule:
        jobs = [add(schedule, "1", lambda name: 1 / 0, seconds=1, group="mf")]
        jobs.append(add(schedule, "2", done.append, seconds=1, group="mf"))
        assert list(map(type, finish(schedule, jobs))) == [ZeroDivisionError] * 2
    assert not done


def test_small_steps_run_side_by_side_and_networks_keep_to_one_worker():
    both, order = Barrier(2, timeout=30), []

    def meet(name):
        order.append(name)
        both.wait()

    with schedule_of(2) as schedule:
        jobs = [
            add(schedule, name, meet, seconds=seconds, is_small=True, is_network="net" in name)
            for name, seconds in {"net 1": 9, "net 2": 8, "ease": 2, "knn": 1}.items()
        ]
        assert finish(schedule, jobs) == [None] * 4
    assert [set(order[:2]), set(order[2:])] == [{"net 1", "ease"}, {"net 2", "knn"}]


def test_a_large_step_has_the_machine_to_itself_and_bulky_ones_take_turns():
    running, company, lock = set(), {}, Lock()

    def work(name):
        with lock:
            running.add(name)
        time.sleep(0.02)
        with lock:
            company[name] = running - {name}
            running.remove(name)

    with schedule_of(3) as schedule:
        names = ["small 1", "large 1", "small 2", "large 2", "small 3"]
        jobs = [add(schedule, n, work, seconds=1, is_small="small" in n) for n in names]
        bulky = {"seconds": 2, "is_small": True, "is_bulky": True}
        finish(schedule, jobs + [add(schedule, f"bulky {n}", work, **bulky) for n in (1, 2)])
    assert "bulky 2" not in company["bulky 1"]
    assert "bulky 1" not in company["bulky 2"]
    assert company["large 1"] == company["large 2"] == set()
    assert not any("large" in name for others in company.values() for name in others)


def test_an_error_ends_only_the_steps_that_need_it():
    done = []
    with schedule_of(2) as schedule:
        broken = add(schedule, "broken", lambda name: 1 / 0, is_small=True)
        later = add(schedule, "later", done.append, [broken], is_small=True)
        other = add(schedule, "other", done.append, is_local=True)
        errors = finish(schedule, [later, other])
    assert (type(errors[0]), errors[1], done) == (ZeroDivisionError, None, ["other"])


@pytest.mark.parametrize(("is_small", "seconds"), [(True, 150), (False, 300)])
def test_the_time_left_allows_for_the_workers(is_small, seconds):
    with schedule_of(2) as schedule:
        for name in "abc":
            add(schedule, name, print, seconds=100, is_small=is_small)
        add(schedule, "evaluate", print, is_small=is_small)
        assert schedule.progress() == (0, 3, seconds)


def test_estimates_are_written_roughly():
    said = ["a few seconds", "about 40 s", "about 3 min", "about 2.5 hours"]
    assert list(map(roughly, [3, 43, 170, 9000])) == said
