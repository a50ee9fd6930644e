"""The Keras models beside the baselines, with defaults, on a part of each kind of log.

    python benchmarks/networks.py FOLDER [--cases retail,beauty] [--models caser,repeat]

A part keeps a log's most frequent items, and then a seeded sample of its users, so that a network
trains in seconds. Its scores cannot be compared with those on the whole log.
"""

import time
from dataclasses import replace

import pandas as pd
from beyond_movielens import our_lists, parse_arguments, with_margin
from domain_logs import CASES, Case

ITEMS, ROWS, REQUESTS = 1500, 50_000, 3000
FEWEST_USERS = 1500  # where histories are long, fewer would make the scores mostly noise
BY_USER, BY_ORDER = ("autorec", "deepfm", "neumf"), ("caser", "sasrec")
MODELS = {
    "retail": ("popular", "trending", "repeat", "covisit", *BY_USER, *BY_ORDER),
    "retail-new": ("popular", "trending", "covisit", *BY_USER, *BY_ORDER),
    "tafeng": ("popular", "trending", "repeat", "covisit", *BY_USER, *BY_ORDER),
    "beauty": ("popular", "covisit", *BY_USER, *BY_ORDER),
    # `deepfm` and `neumf` cannot serve a new session.
    "diginetica": ("popular", "repeat", "covisit", "autorec", *BY_ORDER),
    "citeulike": ("popular", "covisit", *BY_USER),
}


def part_of(case: Case) -> Case:
    """Keep ITEMS items, about ROWS rows of whole users, and up to REQUESTS test users."""
    items = case.train["item"].value_counts().sort_index().nlargest(ITEMS).index

    def of_items(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["item"].isin(items)]

    train, test = of_items(case.train), of_items(case.test)
    sizes = train.groupby("user").size().sample(frac=1, random_state=0)
    sizes = sizes[sizes > 1]
    train = train[
        train["user"].isin(sizes.index[: max((sizes.cumsum() <= ROWS).sum(), FEWEST_USERS)])
    ]
    history = None if case.history is None else of_items(case.history)
    is_new = ~test["user"].isin(case.train["user"])
    test = test[is_new | test["user"].isin(train["user"])]
    if history is not None:
        test = test[test["user"].isin(history["user"])]
    users = test["user"].drop_duplicates().sample(frac=1, random_state=0)[:REQUESTS]
    if history is not None:
        history = history[history["user"].isin(users)]
    test = test[test["user"].isin(users)]
    return replace(case, train=train, test=test, history=history, items=None)


def main() -> None:
    arguments = parse_arguments(__doc__, MODELS)
    for work in arguments.cases.split(","):
        case = part_of(CASES[work](arguments.folder, arguments.validation))
        print(f"{work}: {len(case.train):,} rows, {case.test['user'].nunique():,} test users")
        for name in MODELS[work]:
            if arguments.models and name not in arguments.models.split(","):
                continue
            started = time.process_time()
            score = with_margin(case, case.scores(our_lists(name, case, arguments.settings)))
            print(f"  {name:10}{score}{time.process_time() - started:6.0f} CPU s", flush=True)


if __name__ == "__main__":
    main()
