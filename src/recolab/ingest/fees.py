"""Pointing out the lines of a shop's log that are not products, such as postage and fees."""

import shlex

import pandas as pd

from recolab.data.dataset import Dataset
from recolab.data.ids import id_keys
from recolab.data.parsing.columns import some_of

FEE = (
    "post|postage|shipping|freight|carriage|delivery|handling|packing|fees?|charges?|surcharge|"
    "commission|discount|coupon|adjust|adjustment|manual|samples|tax|vat|tip|donation|deposit|"
    "insurance|rounding|wrapping|giftwrap|gift wrap|versand|versandkosten|porto|frais|envío"
)
QUALIFIER = (
    "and|of|for|de|port|standard|express|next|same|day|free|flat|rate|extra|international|local|"
    "dotcom|amazon|bank|card|cod|payment|service|processing|transaction|sales|bad|debt|bag|"
    "costs?|order|cruk|dhl|ups|fedex|usps"
)
# Every word must be one of these, so that "Toy delivery van" is a product.
_OTHERS = rf"(?:(?:{FEE}|{QUALIFIER}) ?)*"
LOOKS_LIKE_A_FEE = rf"{_OTHERS}(?:{FEE}) ?{_OTHERS}"
LONGEST_NAME, LISTED = 50, 10


def fee_notes(dataset: Dataset) -> list[str]:
    """Return a note on the items whose id or title names a fee, unless they are never listed."""
    if dataset.is_research or dataset.has_ratings:
        return []
    items = dataset.interactions["item"]
    ids = id_keys(items.drop_duplicates())
    ids = ids[~ids.isin(dataset.rules.get("exclude", ()))]
    titles = ids.map(dataset.item_text("title")).astype("str")
    is_fee = _name_fees(titles.fillna(ids))
    if not is_fee.any():
        return []
    ids, titles = ids[is_fee], titles[is_fee]
    n_rows = items.isin(items.loc[ids.index].unique()).sum()
    names = (ids + (" (" + titles + ")").fillna("")).tolist()
    return [
        f"These items look like fees or postage, and have {n_rows:,} row(s): "
        f"{some_of(names, LISTED)}. A model will recommend them. If they are not products, pass "
        f"--exclude-items {shlex.quote(','.join(ids[:LISTED]))}"
    ]


def _name_fees(names: pd.Series) -> pd.Series:
    words = (
        names.str[: LONGEST_NAME + 1].str.lower().str.replace(r"[\s\d_&/.,:()-]+", " ", regex=True)
    )
    return words.str.strip().str.fullmatch(LOOKS_LIKE_A_FEE) & (names.str.len() <= LONGEST_NAME)
