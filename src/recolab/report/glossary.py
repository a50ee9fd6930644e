"""Ordinary words for the models, metrics and scenarios, and for the people in a log."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from recolab.metrics.registry import Metric
from recolab.report.wording import metric_title
from recolab.types import Scenario

if TYPE_CHECKING:
    from recolab.data.dataset import Dataset

# These open a verdict, and need no knowledge of recommenders. The other headings are an analyst's.
PLAIN_HEADINGS = (
    "Recommendation",
    "In plain figures",
    "How sure",
    "How it was tested",
    "Next step",
)
RECOMMENDATION = PLAIN_HEADINGS[0]

# Each phrase completes "NAME is ...".
MODELS = {
    "popular": "a simple rule that favours the most popular items of all time",
    "trending": "a simple rule that favours the items that are popular lately",
    "repeat": "a simple rule that offers people their own earlier items again",
    "covisit": "a simple rule that offers what is usually chosen together or next",
    "bias": "a simple rule built from each user's and each item's average rating",
    "user-knn": "a model that follows the people with the most similar history",
    "item-knn": "a model that finds items like those in a person's history",
    "svd": "a model that sums up everyone's history in a few patterns of taste",
    "mf": "a model that learns tastes from ratings",
    "als": "a model that learns tastes from ratings",
    "pmf": "a model that learns tastes from ratings, and says how sure it is",
    "bpmf": "a model that averages many estimates of each person's taste",
    "bpr": "a model that learns tastes by setting what people chose against what they did not",
    "ials": "a model that learns tastes from what people chose, and how often",
    "ease": "a model that learns which items go together, and applies that to a person's history",
    "graph": "a model that follows the links between people and items out from a person's history",
    "fm": "a model that learns tastes from history and from any attributes of people and items",
    "bfm": "a model that averages many estimates of taste, from history and any attributes",
    "content": "a model that matches people to items by their attributes",
    "autorec": "a neural network that fills in the gaps in a history",
    "deepfm": "a neural network that learns from history and any attributes of people and items",
    "neumf": "a neural network that learns which people suit which items",
    "caser": "a neural network that predicts the next item from the latest few",
    "sasrec": "a neural network that predicts the next item from the order of the earlier ones",
    "blend": "a weighted mix of several models",
    "ranker": "a model that shortlists items by several simple methods, and learns to order them",
}
# Each completes "Show it ...".
PLACES: dict[Scenario, str] = {
    "for-you": "as each {person}'s personal list, as on a home page or in an email",
    "next-item": "during a visit, as what to look at next",
    "cart": "in the cart, as what to add to it",
    "related": "on an item's page, as related items",
}
# Each follows the metric's title.
METRICS = {
    "ndcg": "scores a list from 0 to 1 by how many of the right items it holds, and how near "
    "the top they are",
    "recall": "is the share of the right items that a list holds",
    "precision": "is the share of a list that is right",
    "hit_rate": "is the share of lists that hold at least one right item",
    "mrr": "is 1 if a list's first right item is at the top, a half if it is second, and so on",
    "map": "is the share of a list that is right down to each right item, averaged over them",
    "revenue": "is the spend on the test purchases that a list held, in the data's own currency",
    "rmse": "is the typical error of a predicted rating, with large errors counting for more",
    "mae": "is the average error of a predicted rating",
    "auc": "is how often a clicked item scores above one that was not, where 0.5 is guessing",
    "log_loss": "is the error of the predicted click probabilities, which punishes confident "
    "mistakes most",
}
PURCHASE = re.compile("purchase|buy|bought|order|transaction|checkout|sale", re.IGNORECASE)


@dataclass(frozen=True)
class Audience:
    """What to call the log's users, and what they did with the items that are scored."""

    person: str = "user"
    did: str = "chose"

    @classmethod
    def of(cls, dataset: "Dataset") -> "Audience":
        """Speak of buying only if the log shows that its scored rows are purchases."""
        if dataset.target_events:
            is_shop = all(PURCHASE.search(event) for event in dataset.target_events)
        else:
            has_orders = "basket" in dataset.columns and not dataset.has_sessions
            is_shop = has_orders or "value" in dataset.columns
        if dataset.is_anonymous:
            person = "session" if dataset.has_sessions else "order"
        else:
            person = "customer" if is_shop else "user"
        return cls(person, "bought" if is_shop else "chose")


def metric_meaning(metric: str) -> str:
    """Explain a built-in metric in one sentence, or return "" if it is not one."""
    meaning = METRICS.get(metric.partition("_at_")[0])
    title = metric_title(metric)
    return f"{title[0].upper()}{title[1:]} {meaning}." if meaning else ""


def deciding_meaning(metric: Metric) -> str:
    if not metric.function:
        return metric_meaning(metric.name)
    better = "higher" if metric.higher_is_better else "lower"
    return f"{metric_title(metric.name)} is your own metric, in which {better} is better."
