"""The contract suite of `recolab.testing`, on every built-in model."""

from recolab import testing
from recolab.models import registry

BASELINES = (*registry.BASELINES.values(), "trending", "repeat")
WITHOUT_SIMILARITIES = (*BASELINES, "user-knn", "caser", "sasrec")
CLASSIC_MEMBERS = {"rating": ["bfm", "item-knn"], "ranking": ["ease", "ials"]}
EXCEPTIONS = {
    "svd": {"weak_tasks": ("rating",)},  # most of the matrix that it fits is the fill
    "blend": {"settings": {task: {"members": names} for task, names in CLASSIC_MEMBERS.items()}},
    **{name: {"epochs": 15} for name in ("deepfm", "neumf", "caser", "sasrec")},
}

for name in registry.MODELS:
    model = registry.model_class(name)
    options = {
        "name": name,
        "is_baseline": name in BASELINES,
        "has_similarities": name not in WITHOUT_SIMILARITIES,
        "predicts_next_item": model.traits.needs_order or name == "covisit",
        **EXCEPTIONS.get(name, {}),
    }
    title = f"Test{model.__name__}"
    globals()[title] = type(title, (testing.ModelContract,), options)
