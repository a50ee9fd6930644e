"""The demo: a simulated store, with a signal in it for every kind of model to find.

Shoppers choose by popularity, taste, the time of day and what they bought last. They rate by
their own generosity, the item's quality and their taste. No shopper buys an item twice.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from recolab.types import Floats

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
STYLES = [
    "Classic", "Compact", "Deluxe", "Everyday", "Heritage",
    "Modern", "Pro", "Rustic", "Travel", "Vintage",
]  # fmt: skip
DAYPARTS = np.array(["night", "morning", "afternoon", "evening"])
REGIONS = np.array(["north", "east", "south", "west"])
N_USERS = 1000
MEAN_EVENTS = 50
N_FOLLOWERS = 3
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
    events = _shop(taste, pd.factorize(items["category"])[0], rng)
    buyer, bought = events["user"].to_numpy(), events["item"].to_numpy()
    liking = taste[buyer, bought]
    opinion = (
        3.5
        + rng.normal(0, 0.4, N_USERS)[buyer]
        + rng.normal(0, 0.4, len(items))[bought]
        + 0.7 * (liking - liking.mean())
        + rng.normal(0, 0.5, len(events))
    )
    prefers_phone = rng.random(len(events)) < 1.1 - users["age"].to_numpy()[buyer] / 80
    interactions = events.assign(
        user=users["user"].to_numpy()[buyer],
        item=items["item"].to_numpy()[bought],
        rating=np.clip(np.round(opinion), 1, 5).astype(int),
        device=np.where(prefers_phone, "phone", "desktop"),
    )[["user", "item", "rating", "time", "daypart", "device"]]
    interactions = interactions.sort_values(["time", "user"], ignore_index=True)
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


def _shop(taste: Floats, category: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Draw every shopper's purchases, one step at a time. Users and items are row numbers."""
    n_users, n_items = taste.shape
    lengths = np.clip(rng.lognormal(np.log(MEAN_EVENTS) - 0.18, 0.6, n_users), 8, 200).astype(int)
    appeal = 1.1 * taste - 0.7 * np.log(rng.permutation(n_items) + 5)
    daypart_appeal = rng.normal(0, 0.5, (len(DAYPARTS), category.max() + 1))[:, category]
    # An item draws its buyer to its category, and most of all to a few items that go with it.
    same_category = category[:, None] == category
    follows = 0.7 * same_category
    followers = np.argsort(-(same_category + rng.random((n_items, n_items))))[:, :N_FOLLOWERS]
    follows[np.arange(n_items)[:, None], followers] += 2.5

    clock = rng.integers(120 * DAY, size=len(taste))
    previous = rng.integers(n_items, size=len(taste))
    steps = []
    for step in range(lengths.max()):
        users = np.flatnonzero(lengths > step)
        clock[users] += 60 + rng.exponential(240 * DAY / lengths[users]).astype(int)
        daypart = clock[users] % DAY // (6 * HOUR)
        utility = appeal[users] + daypart_appeal[daypart] + follows[previous[users]]
        chosen = (utility + rng.gumbel(size=utility.shape)).argmax(axis=1)  # a softmax draw
        appeal[users, chosen] = -np.inf
        previous[users] = chosen
        time = OPENING_DAY + clock[users].astype("timedelta64[s]")
        steps.append({"user": users, "item": chosen, "time": time, "daypart": DAYPARTS[daypart]})
    return pd.concat(map(pd.DataFrame, steps), ignore_index=True)
