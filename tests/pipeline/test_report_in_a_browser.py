"""The report as Chromium shows it, with no network, on a laptop and on a phone."""

from contextlib import chdir

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import recolab
from commands import CHROMIUM

MARKUP = "<img src=x onerror=alert(1)></td>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


@pytest.fixture(scope="module")
def result(tmp_path_factory, log):
    rows = log.assign(user=MARKUP + log["user"])
    titles = pd.DataFrame({"item": log["item"].unique(), "title": MARKUP + "long" * 40})
    with chdir(folder := tmp_path_factory.mktemp("browser")):
        models, out = ["item-knn", "mf", "ease"], folder / "out"
        return recolab.compare(rows, models, items=titles, name=MARKUP, tune=2, repeats=2, out=out)


@pytest.fixture(scope="module", params=[1280, 360], ids=["laptop", "phone"])
def page(request, result):
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": request.param, "height": 740}, offline=True)
        page.happenings = []
        page.on("dialog", lambda dialog: (page.happenings.append("dialog"), dialog.dismiss()))
        page.on("request", lambda request: page.happenings.append(request.url))
        page.goto(result.report.as_uri())
        yield page


def test_it_is_one_file_and_users_text_stays_text(page, result):
    assert [url for url in page.happenings if not url.startswith("data:")] == [page.url]
    assert MARKUP in page.inner_text("h1")
    assert f"{MARKUP}long" in page.inner_text("body")
    assert "User A" in page.inner_text("body")
    assert f"{MARKUP}u" not in page.inner_text("body")  # no user is named
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate(
        "[...document.querySelectorAll('nav a')].every(a => document.querySelector(a.hash))"
    )


def test_it_opens_with_the_verdict(page, result):
    cards = page.locator(".choice")
    assert cards.first.locator("dd").nth(1).bounding_box()["y"] < 740
    for card, (task, verdict) in zip(cards.all(), result.verdicts.items(), strict=True):
        chosen = result.leaderboard.query("chosen").set_index("task")["model"][task]
        assert card.locator("h2").inner_text() == f"For {task}: {chosen}"
        assert card.locator("dd").all_inner_texts() == list(verdict.values())


def test_neither_the_page_nor_a_leaderboard_scrolls_sideways(page):
    for summary in page.locator("summary").all():
        summary.click()
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    for board in page.locator(".board").all():
        assert board.evaluate("table => table.scrollWidth <= table.parentNode.clientWidth")


@pytest.mark.parametrize(("number", "task", "sign"), [(0, "rating", -1), (1, "ranking", 1)])
def test_intervals_are_drawn_to_scale_with_the_better_to_the_right(
    page, result, number, task, sign
):
    rows, metric = result.leaderboard[result.leaderboard["task"] == task], result.metrics[task]
    ends = sign * rows[[f"{metric}_low", f"{metric}_high"]].to_numpy()
    ends = (ends - ends.min()) / (ends.max() - ends.min())
    tracks = page.locator(".board").nth(number).locator(".track").all()
    for track, expected in zip(tracks, ends, strict=True):
        whole, drawn = track.bounding_box(), track.locator(".range").bounding_box()
        left = (drawn["x"] - whole["x"]) / whole["width"]
        assert [left, left + drawn["width"] / whole["width"]] == pytest.approx(
            sorted(expected), abs=0.01
        )
        assert whole["width"] > 60
