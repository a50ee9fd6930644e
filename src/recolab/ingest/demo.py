"""The demo: a simulated store, with a signal in it for every kind of model to find.

Shoppers place orders of several lines for a year, and some join late. They choose by taste, the
time of day, their previous order, what is in the cart, and a popularity that follows the seasons
and drifts. They buy consumables again if they like them, and other items hardly ever. They rate an
item when they first buy it, by their own generosity, the item's quality and their taste.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.types import Bools, Floats, Ints

PRODUCTS = {
    "Coffee": ["Grinder", "Espresso Cups", "French Press", "Milk Jug", "Filter Cone"],
    "Baking": ["Loaf Tin", "Rolling Pin", "Mixing Bowl", "Whisk", "Cake Stand"],
    "Garden": ["Trowel", "Watering Can", "Planter", "Pruning Shears", "Seed Tray"],
    "Camping": ["Tent", "Lantern", "Sleeping Bag", "Stove", "Hammock"],
    "Cycling": ["Helmet", "Saddle", "Pannier", "Bike Lock", "Floor Pump"],
    "Fitness": ["Yoga Mat", "Kettlebell", "Skipping Rope", "Foam Roller", "Gym Bag"],
    "Audio": ["Headphones", "Turntable", "Speaker", "Amplifier", "Record Crate"],
    "Stationery": ["Notebook", "Fountain Pen", "Desk Lamp", "Planner", "Pencil Case"],
    "Games": ["Chess Set", "Jigsaw", "Dice Tower", "Card Deck", "Dominoes"],
    "Pets": ["Dog Lead", "Cat Tree", "Feeding Bowl", "Grooming Brush", "Pet Bed"],
}
CONSUMABLES = (  # these are used up, wear out or get lost
    "Filter Cone", "Espresso Cups", "Loaf Tin", "Seed Tray", "Planter",
    "Notebook", "Planner", "Jigsaw", "Card Deck", "Grooming Brush",
)  # fmt: skip
STYLES = [
    "Classic", "Compact", "Deluxe", "Everyday", "Heritage",
    "Modern", "Pro", "Rustic", "Travel", "Vintage",
]  # fmt: skip
DAYPARTS = np.array(["night", "morning", "afternoon", "evening"])
REGIONS = np.array(["north", "east", "south", "west"])
N_USERS = 1000
N_DAYS = 365
YEARLY_ORDERS = 16  # of an average shopper
MEAN_LINES = 3.5
LATE_SHARE = 0.25  # of the shoppers, who join during the year
HOURLY_TRAFFIC = np.repeat([1, 3, 4, 4], 6) / 72  # by daypart
TASTE = 1.3  # what one standard deviation of taste adds to an item's log odds
N_COMPANIONS = 3
DRIFT_DAYS = 60  # in this time, an item's fashion keeps 1/e of its strength
OPENING_DAY = np.datetime64("2025-01-01T00:00:00")
HOUR, DAY = 3600, 86400


def write(folder: Path, seed: int = 0) -> None:
    for name, table in simulate(seed).items():
        table.to_csv(folder / f"{name}.csv", index=False, lineterminator="\n")


def store(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.DataFrame, Floats]:
    """Return the users, the items, and each user's taste for each item."""
    items = _catalogue(rng)
    ages, regions = rng.integers(18, 76, N_USERS), rng.choice(REGIONS, N_USERS)
    users = pd.DataFrame({"user": np.arange(1, N_USERS + 1), "age": ages, "region": regions})
    return users, items, _taste(users, items, rng)


def simulate(seed: int = 0) -> dict[str, pd.DataFrame]:
    """Return the tables `interactions`, `users` and `items`."""
    rng = np.random.default_rng(seed)
    users, items, taste = store(rng)
    liking = 0.7 * (taste - 1)  # what people buy is about one unit above their average taste
    opinions = 3.7 + liking + rng.normal(0, 0.5, taste.shape)
    opinions += rng.normal(0, 0.4, (N_USERS, 1)) + rng.normal(0, 0.4, len(items))
    ratings = np.clip(np.round(opinions), 1, 5).astype(int)
    is_consumable = items["title"].str.endswith(CONSUMABLES).to_numpy(bool)
    # Having bought an item changes its appeal, and no one buys again what they rated low.
    habits = np.where(ratings < 3, -np.inf, np.where(is_consumable, 0.6 * ratings, -3))

    orders = _orders(users["age"].to_numpy(), rng)
    lines = _lines(orders, taste, habits, pd.factorize(items["category"])[0], rng)
    rows = lines.join(orders, on="order")
    buyer, bought = rows["user"].to_numpy(), rows["item"].to_numpy()
    interactions = rows.assign(
        user=users["user"].to_numpy()[buyer],
        item=items["item"].to_numpy()[bought],
        order=rows["order"] + 1,
        rating=pd.Series(ratings[buyer, bought], dtype="Int64").mask(
            rows.duplicated(["user", "item"])
        ),
        quantity=_quantities(items["price"].to_numpy()[bought], is_consumable[bought], rng),
        daypart=DAYPARTS[rows["daypart"]],
    )[["user", "item", "rating", "time", "order", "quantity", "daypart", "device"]]
    return {"interactions": interactions, "users": users, "items": items}


def _catalogue(rng: np.random.Generator) -> pd.DataFrame:
    rows = [
        (f"{style} {name}", category, style)
        for category, names in PRODUCTS.items()
        for name, style in product(names, STYLES)
    ]
    items = pd.DataFrame(rows, columns=["title", "category", "style"])
    # Shuffled, so that an id says nothing about its item.
    items = items.iloc[rng.permutation(len(items))].reset_index(drop=True)
    items.insert(0, "item", np.arange(1, len(items) + 1))
    items["genres"] = items["category"] + "|" + items["style"]
    items["price"] = np.round(rng.lognormal(3.2, 0.6, len(items)), 2)
    return items


def _taste(users: pd.DataFrame, items: pd.DataFrame, rng: np.random.Generator) -> Floats:
    """Return a users x items matrix with unit variance, which attributes partly explain."""
    n_factors = 6

    def traits(column: pd.Series) -> Floats:
        codes, values = pd.factorize(column)
        return rng.normal(size=(len(values), n_factors))[codes]

    def quirks(table: pd.DataFrame) -> Floats:
        return rng.normal(size=(len(table), n_factors))

    shoppers = 0.5 * traits(users["age"] // 15) + 0.3 * traits(users["region"]) + quirks(users)
    goods = traits(items["category"]) + 0.5 * traits(items["style"]) + 0.5 * quirks(items)
    taste = shoppers @ goods.T
    return np.asarray(taste / taste.std())


def _orders(ages: Ints, rng: np.random.Generator) -> pd.DataFrame:
    """Draw who orders, when, on what and how many lines, oldest first. Users are row numbers."""
    is_late = rng.random(N_USERS) < LATE_SHARE
    joined = np.where(is_late, rng.integers(N_DAYS, size=N_USERS), 0)
    rates = YEARLY_ORDERS * rng.lognormal(-0.18, 0.6, N_USERS)  # the factor's mean is 1
    users = np.repeat(np.arange(N_USERS), np.maximum(rng.poisson(rates * (1 - joined / N_DAYS)), 1))
    days = rng.integers(joined[users], N_DAYS)
    hours = rng.choice(24, len(users), p=HOURLY_TRAFFIC)
    seconds = days * DAY + hours * HOUR + rng.integers(HOUR, size=len(users))
    columns = {
        "user": users,
        "time": OPENING_DAY + seconds.astype("timedelta64[s]"),
        "day": days,
        "daypart": hours // 6,
        "device": np.where(rng.random(len(users)) < 1.1 - ages[users] / 80, "phone", "desktop"),
        "n_lines": 1 + rng.negative_binomial(3, 3 / (2 + MEAN_LINES), len(users)),
    }
    return pd.DataFrame(columns).sort_values(["time", "user"], ignore_index=True)


def _lines(
    orders: pd.DataFrame, taste: Floats, habits: Floats, category: Ints, rng: np.random.Generator
) -> pd.DataFrame:
    """Fill every shopper's first order, then their second, and so on, one line at a time."""
    popularity = _popularity(category, rng)
    daypart_appeal = rng.normal(0, 0.5, (len(DAYPARTS), category.max() + 1))[:, category]
    sequels, complements = _companions(category, rng), _companions(category, rng)
    appeal, previous = TASTE * taste, rng.integers(len(category), size=N_USERS)
    lines = []
    for _, turn in orders.groupby(orders.groupby("user").cumcount()):
        users, sizes = turn["user"].to_numpy(), turn["n_lines"].to_numpy()
        utility = appeal[users] + popularity[turn["day"]] + daypart_appeal[turn["daypart"]]
        utility += sequels[previous[users]]
        for line in range(sizes.max()):
            carts = np.flatnonzero(sizes > line)
            buyers, chosen = users[carts], _softmax_draw(utility[carts], rng)
            if line == 0:  # this is what the shopper came for, and it leads to their next order
                previous[buyers] = chosen
            utility[carts] += complements[chosen]
            utility[carts, chosen] = -np.inf
            appeal[buyers, chosen] = TASTE * taste[buyers, chosen] + habits[buyers, chosen]
            lines.append(np.column_stack([turn.index[carts], chosen]))
    table = pd.DataFrame(np.concatenate(lines), columns=["order", "item"])
    return table.sort_values("order", kind="stable", ignore_index=True)


def _popularity(category: Ints, rng: np.random.Generator) -> Floats:
    """Return days x items of log popularity: a long tail, a category's season, and fashion."""
    n_items = len(category)
    lasting = -0.5 * np.log(rng.permutation(n_items) + 5)
    peaks = rng.random(category.max() + 1)[category]
    seasons = 0.7 * np.cos(2 * np.pi * (np.arange(N_DAYS)[:, None] / N_DAYS - peaks))
    fashion, kept = rng.normal(size=(N_DAYS, n_items)), np.exp(-1 / DRIFT_DAYS)
    for day in range(1, N_DAYS):  # an autoregression that keeps its variance at 1
        fashion[day] = kept * fashion[day - 1] + np.sqrt(1 - kept**2) * fashion[day]
    return np.asarray(lasting + seasons + 0.7 * fashion)


def _companions(category: Ints, rng: np.random.Generator) -> Floats:
    """Return how each item draws its buyer to its category, and most to a few items in it."""
    same = (category[:, None] == category) & ~np.eye(len(category), dtype=bool)
    draws = 0.3 * same
    closest = np.argsort(-(same + rng.random(same.shape)))[:, :N_COMPANIONS]
    draws[np.arange(len(category))[:, None], closest] += 3
    return np.asarray(draws)


def _softmax_draw(utility: Floats, rng: np.random.Generator) -> Ints:
    """Draw a column for each row, with a probability in proportion to exp(utility)."""
    totals = np.exp(utility).cumsum(axis=1)
    return np.asarray((totals > rng.random((len(totals), 1)) * totals[:, -1:]).argmax(axis=1))


def _quantities(prices: Floats, is_consumable: Bools, rng: np.random.Generator) -> Ints:
    """People stock up on consumables, and more so on cheap ones."""
    return 1 + rng.poisson(np.where(is_consumable, 20, 2) / prices)
