"""The report as Chromium shows it, with no network, on a laptop and on a phone."""

import base64
from contextlib import chdir
from datetime import date
from itertools import combinations, pairwise

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import recolab
from commands import CHROMIUM
from recolab.metrics.registry import Metric
from recolab.report import pictures, timeline
from recolab.report.glossary import PLAIN_HEADINGS

MARKUP = "<img src=x onerror=alert(1)></td>"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")


def the_system_that_is_in_production_today(train, users, k):
    return users.to_frame().merge(pd.DataFrame({"item": [100, 101], "rank": [1, 2]}), how="cross")


@pytest.fixture(scope="module")
def result(tmp_path_factory, log):
    # Each user's hours are shifted, so that every window has ratings both low and high.
    shift = 3600 * (log["user"].str[1:].astype(int) % 12)
    rows = log.assign(user=MARKUP + log["user"], time=log["time"] + shift)
    titles = pd.DataFrame({"item": log["item"].unique(), "title": MARKUP + "long" * 40})
    titles["shelf"] = titles["item"] % 4
    with chdir(folder := tmp_path_factory.mktemp("browser")):
        options = {"items": titles, "name": MARKUP, "tune": 2, "repeats": 2, "out": folder / "out"}
        options |= {"split": "time", "windows": 2, "allow_seen": True}
        options["incumbent"] = the_system_that_is_in_production_today
        return recolab.compare(
            rows, ["item-knn", "mf", "ease", "fm"], settings={"fm": {"epochs": 2}}, **options
        )


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture(scope="module", params=[1100, 390, 360], ids=["laptop", "phone", "small phone"])
def page(request, browser, result):
    page = browser.new_page(viewport={"width": request.param, "height": 740}, offline=True)
    page.happenings = []
    page.on("dialog", lambda dialog: (page.happenings.append("dialog"), dialog.dismiss()))
    page.on("request", lambda request: page.happenings.append(request.url))
    page.goto(result.report.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
    return page


def boxes(page, selector):
    """Return the text and the left, top, right and bottom of each visible element."""
    script = """all => all.map(e => [e.textContent, e.getBoundingClientRect()])
        .filter(([_, box]) => box.width)
        .map(([text, b]) => [text, b.left, b.top, b.right, b.bottom])"""
    return page.locator(selector).evaluate_all(script)


def collisions(found):
    """Return the pairs of boxes that overlap by more than the blank above a line of text."""
    return [
        (a[0], b[0])
        for a, b in combinations(found, 2)
        if min(a[3], b[3]) - max(a[1], b[1]) > 1 and min(a[4], b[4]) - max(a[2], b[2]) > 2
    ]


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


def test_it_opens_with_one_recommendation_and_the_date(page, result):
    lead, other = page.locator(".advice").all()
    gain = lead.locator("dd").first.bounding_box()
    assert gain["y"] + gain["height"] < 740 < other.bounding_box()["y"]
    assert f"{date.today():%B %Y}" in page.inner_text(".dated")
    figures = page.locator(".figures").all()
    for card, rest, task in zip((lead, other), figures, ("ranking", "rating"), strict=True):
        said = [text.replace("`", "") for text in result.verdicts[task].values()]
        opening = f"{card.locator('h2').inner_text()}. {card.locator('.reason').inner_text()}"
        assert [opening, *card.locator("dd").all_inner_texts()] == said[: len(PLAIN_HEADINGS)]
        assert rest.locator("dd").all_inner_texts() == said[len(PLAIN_HEADINGS) :]


def test_the_mlflow_link_says_what_it_needs(page):
    assert all("recolab up" in text for text in page.locator(".mlflow").all_inner_texts())
    assert page.locator(".mlflow a").count() == 2


def test_no_block_is_cut_off_or_scrolls_sideways(page):
    width = page.viewport_size["width"]
    for block, count in {".gains": 2, ".matrix": 2, ".map": 1, ".windows": 2}.items():
        assert len(boxes(page, block)) == count
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert [box[0][:40] for box in boxes(page, "body *") if box[1] < 0 or box[3] > width] == []
    overflowing = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)"
    assert page.locator(".scroll, .matrix div, td").evaluate_all(overflowing) == []


def test_the_map_names_every_item_and_no_two_labels_collide(page):
    labels, [(_, left, top, right, bottom)] = boxes(page, ".map text"), boxes(page, ".map")
    assert len(labels) == page.locator(".map circle").count() == 40
    assert all(left <= b[1] and top <= b[2] and b[3] <= right and b[4] <= bottom for b in labels)
    assert collisions(labels) == []
    named = labels if page.viewport_size["width"] > 1000 else boxes(page, "ol.numbered li")
    assert [box[0][:8] for box in named] == [MARKUP[:8]] * 40


def test_charts_are_not_shrunk_below_legible_text(page):
    scales = page.evaluate("[...document.images].map(image => image.width / image.naturalWidth)")
    assert min(scales) * pictures.STYLE["font.size"] * 96 / 72 > 9.5


def crowded_costs():
    names = ["autorec", "deepfm", "neumf", "user-knn", "item-knn", "sasrec", "bpmf", "WWW-model"]
    board = pd.DataFrame({"model": [*names, "popular"], "standing": "worse", "chosen": False})
    board = board.assign(ndcg=[*np.linspace(0.3, 0.301, 8), 0.1], chosen=board.index == 0)
    costs = [*np.geomspace(1, 4, 8), 0.01]
    return pictures.cost_picture(board, Metric("ndcg"), costs, "Cost", "seconds")


def crowded_windows():
    days = pd.date_range("2011-09-01", periods=10, freq="14D")
    windows = [{"part": "validation", "start": a, "end": b} for a, b in pairwise(days)]
    scores = {f"a-long-name-{n}": [0.3] * 9 for n in range(14)} | {"popular": [0.1] * 9}
    return timeline.windows_picture(scores, ["popular"], windows, Metric("ndcg"))


@pytest.mark.parametrize("draw", [crowded_costs, crowded_windows])
def test_no_labels_collide_in_a_crowded_chart(browser, draw):
    with mpl.rc_context({"svg.fonttype": "none"}):  # as text, which a browser can measure
        svg = base64.b64decode(draw().partition(",")[2]).decode()
    page = browser.new_page(offline=True)
    page.set_content(svg[svg.index("<svg") :])
    labels, [(_, _, _, right, _)] = boxes(page, "text"), boxes(page, "svg")
    assert "popular" in [box[0] for box in labels]
    assert collisions(labels) == []
    assert max(box[3] for box in labels) <= right


@pytest.mark.parametrize(("number", "task", "sign"), [(1, "rating", -1), (0, "ranking", 1)])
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
