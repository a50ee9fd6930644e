"""Inferring a column's role from the words of its header.

A pattern is matched against a header's words run together, so `user_id`, `User ID`, `userId` and
`userid` are one. It must account for every word, since `user_age` is not a user and `avg_rating`
is not a rating.
"""

import re

_USER = "(user|customer|client|visitor|reviewer|member|buyer)"
_ITEM = "(item|movie|film|product|book|article|track|song|artist|app|game|video)"
_BASKET = "(order|invoice|basket|receipt|transaction)"
_EVENT = "(order|invoice|purchase|transaction|event|review|rating|click|sale)"
_DONE = "(created|rated|ordered|purchased|played|watched|viewed|clicked)"
_COUNTED = "(play|view|listen|click)"
_QUANTITY = "(quantity|qty)"
_ID = "(id|no|number)"

# These also have other uses, so they give way to the words above.
_OTHER_USER = "(cust|usr|shopper|subscriber|reader|viewer|listener|player|student|learner|account)"
_OTHER_ITEM = (
    "(prod|variant|content|listing|post|news|story|business|venue|hotel|restaurant|course|recipe"
    "|job|album|episode|anime|ad)"
)
_OTHER_ID = "(ids?|no|number|num|nbr|nr|code|key|ref|idx|uid|uuid|guid|hash|identifier)"
_OTHER_EVENT = (
    f"({_EVENT}|{_DONE}|create|creation|added|logged|occurred|placed|interaction|action|activity"
    "|visit|impression|sales|txn|trans)"
)
_DATE = "(timestamp|datetime|date|dt|ts)"
_EVENT_DATE = (
    f"({_OTHER_EVENT}{{0,2}}{_DATE}|{_DATE}(of)?{_OTHER_EVENT}|{_OTHER_EVENT}{{1,2}}(at|on))"
)
_ZONE_OR_UNIT = "(utc|gmt|local|unix|epoch|ms|millis|micros)"
_WHETHER = "(is|has|was|did)"
_SESSION = "(ga|user|web|browser|anon|anonymous)?(session|sess|visit)"

# For each role, the headers that name it, from the plainest to the least plain.
NAMES = {
    "user": (
        f"{_USER}{_ID}?|uid|custid",
        f"({_USER}|cust)(pseudo|unique|anon|anonymous|hashed)?{_OTHER_ID}|id{_USER}",
    ),
    "item": (
        f"{_ITEM}({_ID}|code)?|iid|isbn|asin|sku|stockcode|lineitemsku",
        f"{_ITEM}({_OTHER_ID}|sku)|id{_ITEM}|sku{_OTHER_ID}|isbn1[03]",
    ),
    "rating": (
        "ratings?|stars|(star|book)rating",
        "score|overall(score)?",
        f"({_USER}|my|review|overall)(rating|stars)|reviewscore"
        r"|(rating|stars)(value|score|given|(outof)?\d+(to\d+)?)",
    ),
    "weight": (
        f"weight|units|cnt|{_COUNTED}s|{_COUNTED}?count"
        f"|(order|item|lineitem)?{_QUANTITY}|{_QUANTITY}ordered",
        f"({_ITEM}|{_EVENT}|{_DONE}|orderitem|orderline|line|sales|sold){_QUANTITY}"
        f"|({_QUANTITY}|units)({_DONE}|sold|bought|pcs)",
    ),
    "label": ("label|click(ed)?", f"{_WHETHER}click(ed)?|click(ed)?(flag|label)"),
    "time": (
        f"{_EVENT}?(timestamp|datetime)|ts|timestampms|unixreviewtime",
        "date|time",
        f"{_EVENT}(date|time)|{_DONE}(at|on)",
        _EVENT_DATE,
        f"{_ZONE_OR_UNIT}{_EVENT_DATE}|{_EVENT_DATE}{_ZONE_OR_UNIT}",
    ),
    "basket": (f"{_BASKET}{_ID}?", f"({_BASKET}|txn|trans|bill){_OTHER_ID}|id{_BASKET}"),
    "title": (
        f"{_ITEM}?title|({_ITEM}|lineitem)name|description",
        f"{_ITEM}(description|desc)|{_OTHER_ITEM}(title|name)",
    ),
    "event": ("(event|action|behaviou?r|interaction|activity)(type|name|kind|action)?(code)?",),
    "value": (),  # a price may be that of a whole line, so only an option names it
}
# Where no header names a role, these hint at it, and the column's values must confirm the hint. Any
# words may come before a hint at an id, as in `hashed_user_id`, since the last noun decides.
HINTS = {
    "user": (
        f"{_USER}{_OTHER_ID}",
        f"{_OTHER_USER}{_OTHER_ID}?",
        f"username|{_USER}email",
    ),
    "item": (
        f"{_ITEM}{_OTHER_ID}|sku|asin|isbn",
        f"{_OTHER_ITEM}{_OTHER_ID}",
        f"{_ITEM}(title|name)",
    ),
    "rating": (f"({_ITEM}|{_OTHER_ITEM}|{_USER})(rating|score)",),
    "weight": (
        f"(n|num|numberof)({_COUNTED}|purchase|visit)s|({_COUNTED}|purchase|visit)(count|cnt)s?"
        f"|times{_DONE}",
    ),
    "label": (
        f"{_WHETHER}?(liked|purchased|bought|converted|watched)"
        f"|{_WHETHER}(like|purchase|buy|conversion|positive)",
    ),
    # Such a "time" may as well be a duration.
    "time": (
        f"({_OTHER_EVENT}|{_COUNTED}|start|{_ZONE_OR_UNIT})(time|{_DATE})"
        f"|time({_OTHER_EVENT}|{_ZONE_OR_UNIT})|started(at|on)|{_DONE}",
    ),
    "event": (".*(type|kind|event|action|behaviou?r)",),
    # These are not roles. A session stands in for a missing user, and a step for its time.
    "session": (f"{_SESSION}(id)?", f"{_SESSION}{_OTHER_ID}|id{_SESSION}"),
    "step": (
        f"({_SESSION}|event|click|hit)?(position|pos|step|seq|sequence)(no|num|number|index)?"
        f"(in{_SESSION})?",
    ),
}
# The weakest hint is one of these words anywhere, unless another makes the column a summary.
VALUE_WORDS = {
    "rating": {"rating", "star", "stars"},
    "weight": {"qty", "quantity"},
    "label": {"click", "clicked"},
}
SUMMARY_WORDS = re.compile(
    "avg|average|mean|min|max|count|cnt|rate|prob|predicted|previous|prev|stock|hand|available"
    "|returned|refunded|id|date|time|at|position|rank"
)
# An `order_item_id` numbers the lines of an order, and a `seller_user_id` is not who bought.
OTHER_PARTIES = {"order", "line", "cart", "invoice", "seller", "vendor", "author", "owner"}
# A date with one of these words describes a user or an item, and not what the user did.
LIFE_EVENTS = re.compile(
    r"birth|^dob$|born|releas|publi|launch|signup|regist|join|expir|since|founded"
)
# A column with such a header may be what --value-col wants.
PRICE = re.compile("(price|margin)(each|perunit|usd|eur|gbp|inusd)?$")
# Some tools write a column's type in its header, as in `rating:float`.
TYPE_SUFFIX = re.compile(r"(?i):\s*(token|float|double|u?int|integer|long|str|string|bool)\d*$")


def plain(name: object) -> str:
    """Return a header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", str(name).casefold())


def words_of(header: object) -> list[str]:
    """Split a header at its punctuation and its changes of case."""
    name = TYPE_SUFFIX.sub("", str(header))
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W_]+", name.casefold())


def name_rank(header: object, role: str) -> int | None:
    """Return how plainly a header names a role, with 0 for the plainest, or None if it does not."""
    return _first_match(NAMES[role], ["".join(words_of(header))])


def hint_rank(header: object, role: str) -> int | None:
    """Return how plainly a header hints at a role, in the same way as `name_rank`."""
    words = words_of(header)
    if OTHER_PARTIES.intersection(words):
        return None
    starts = range(len(words) if role in ("user", "item") and is_id(header) else 1)
    hints = HINTS.get(role, ())
    rank = _first_match(hints, ["".join(words[start:]) for start in starts])
    if rank is None and VALUE_WORDS.get(role, set()).intersection(words):
        return None if any(map(SUMMARY_WORDS.fullmatch, words)) else len(hints)
    return rank


def role_of(header: object) -> str | None:
    """Return the role that a header names, such as "user" for CustomerID."""
    return next((role for role in NAMES if name_rank(header, role) is not None), None)


def is_session(header: object) -> bool:
    """Return whether a header names a session or a visit, whose events follow one another."""
    return hint_rank(header, "session") is not None or "session" in words_of(header)


def is_step(header: object) -> bool:
    """Return whether a header names an event's place in its session, such as position."""
    return hint_rank(header, "step") is not None


def is_id(header: object) -> bool:
    """Return whether a header ends in a word such as id, code or number."""
    return bool(re.fullmatch(f"{_OTHER_ID}|sku|asin|isbn", "".join(words_of(header)[-1:])))


def _first_match(patterns: tuple[str, ...], spellings: list[str]) -> int | None:
    for rank, pattern in enumerate(patterns):
        if any(re.fullmatch(pattern, spelling) for spelling in spellings):
            return rank
    return None
