"""Finding room for a label beside its dot."""

from itertools import product

LINE, GAP, DOT = 14, 6, 4
LETTER, CAPITAL = 6.4, 8.4  # generous widths for 12 px text

Point = tuple[float, float]
Box = tuple[float, float, float, float]  # the least x and y, then the greatest


def place_labels(points: list[Point], labels: list[str], size: Point) -> list[Point]:
    """For each label, the middle of the end that is nearer to its dot."""
    taken: list[Box] = [(x - DOT, y - DOT, x + DOT, y + DOT) for x, y in points]
    places = []
    for (x, y), label in zip(points, labels, strict=True):
        width = sum(CAPITAL if letter.isupper() else LETTER for letter in label)
        taken.append(box := _free_box(x, y, width, taken, size))
        places.append((box[0] if box[0] > x else box[2], box[1] + LINE / 2))
    return places


def _free_box(x: float, y: float, width: float, taken: list[Box], size: Point) -> Box:
    """The nearest place beside a dot that is on the page and covers nothing."""
    reach = int(size[1]) // LINE * LINE
    rises = sorted(range(-reach, reach, LINE // 2), key=abs)
    boxes = (
        (left, y + rise - LINE / 2, left + width, y + rise + LINE / 2)
        for rise, left in product(rises, (x + GAP, x - GAP - width))
    )
    on_page = [b for b in boxes if min(b) >= 0 and b[2] <= size[0] and b[3] <= size[1]]
    return next((box for box in on_page if not any(_overlap(box, t) for t in taken)), on_page[0])


def _overlap(a: Box, b: Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
