"""Place labels beside their dots, so that they cover no dot, no other label and no leader line."""

import numpy as np

from recolab.types import Bools, Floats

LINE, GAP, DOT = 14, 7, 5  # pixels: a label's height, its distance from its dot, and a dot's reach
STEP = LINE / 2
LEADER_POINTS = np.linspace(0, 1, 24)[:, None]

Point = tuple[float, float]


def place_labels(points: list[Point], widths: list[float], size: Point) -> list[Point]:
    """Return each label's anchor, which is the middle of the end that is nearer to its dot.

    Each label in turn takes the nearest place that covers nothing, and whose leader line crosses
    no label. If there is none, it takes the place that is least in the way.
    """
    dots = np.array(points, float)
    dot_boxes, labels, leaders = np.hstack([dots - DOT, dots + DOT]), np.empty((0, 4)), dots[:0]
    offsets, anchors = _offsets(size), []
    for dot, width in zip(dots, widths, strict=True):
        ends = dot + offsets
        left = np.where(offsets[:, 0] > 0, ends[:, 0], ends[:, 0] - width)
        boxes = np.column_stack([left, ends[:, 1] - STEP, left + width, ends[:, 1] + STEP])
        lines = dot + offsets[:, None] * LEADER_POINTS
        is_off_page = (boxes[:, :2] < 0).any(axis=1) | (boxes[:, 2:] > size).any(axis=1)
        covers = _overlap(boxes, np.vstack([dot_boxes, labels]))
        crosses = _overlap(boxes, np.hstack([leaders, leaders]))
        crosses |= _overlap(np.tile(lines, 2).reshape(-1, 4), labels).reshape(len(boxes), -1).any(1)
        best = np.argmin(4 * is_off_page + 2 * covers + crosses)
        labels, leaders = np.vstack([labels, boxes[best]]), np.vstack([leaders, lines[best]])
        anchors.append((float(ends[best, 0]), float(ends[best, 1])))
    return anchors


def _offsets(size: Point) -> Floats:
    """Return the places that an anchor may take, from its dot, with the nearest first."""
    rises = STEP * np.arange(-(size[1] // LINE), size[1] // LINE + 1)
    runs = np.outer([1, 2, 4, 7], [GAP, -GAP]).ravel()
    offsets = np.stack(np.meshgrid(runs, rises), axis=-1).reshape(-1, 2)
    return np.asarray(offsets[np.argsort(np.hypot(*offsets.T), kind="stable")])


def _overlap(boxes: Floats, others: Floats) -> Bools:
    """Say which boxes overlap any of the others. A box is its least x and y, then its greatest."""
    a, b = boxes.T[:, :, None], others.T[:, None, :]
    return np.asarray(((a[0] < b[2]) & (b[0] < a[2]) & (a[1] < b[3]) & (b[1] < a[3])).any(axis=1))
