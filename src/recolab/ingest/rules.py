"""Giving a dataset the rules that every list of its models must follow."""

from dataclasses import replace

from recolab.data.dataset import Dataset
from recolab.data.ids import IdMap, id_keys
from recolab.data.inventory import Inventory, columns_of
from recolab.data.options import DataOptions
from recolab.data.rules import Rules
from recolab.errors import InputError
from recolab.ingest.filters import item_ids


def with_rules(dataset: Dataset, options: DataOptions) -> Dataset:
    """Check the rules against the items' table, and note how many items they leave."""
    if not (options.filter or options.max_per or options.exclude or options.exclude_items):
        return dataset
    table = dataset.items_as_written
    ids = IdMap.of(dataset.interactions["item"])[0].extended(table.index.to_series())
    known = set(id_keys(ids.ids.to_series()))
    asked = Rules.of(options.filter, options.max_per, item_ids(options.exclude, known))
    # An item that was left out of the data must not come back with a later catalogue.
    rules = asked + Rules(exclude=tuple(item_ids(options.exclude_items, known)))
    header = "item" if (own := dataset.item_features) is None else str(own.index.name or "item")
    allowed, _, notes = Inventory(ids, header, columns_of(table, ids)).narrowing(rules)
    n_allowed = len(ids) if allowed is None else int(allowed.sum())
    if not n_allowed:
        raise InputError(" ".join([f"No item passes the rules ({asked}). Loosen them.", *notes]))
    if absent := [item for item in asked.exclude if item not in known]:
        notes = [
            *notes,
            f"{len(absent):,} excluded items are not in the data, such as {absent[0]}.",
        ]
    if asked:
        passing = f"{n_allowed:,} of {len(ids):,} items may be listed"
        notes = [f"Every list follows these rules: {asked}. So {passing}.", *notes]
    return replace(dataset, rules=rules.facts, notes=(*dataset.notes, *notes))
