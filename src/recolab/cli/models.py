"""The command `recolab models`."""

import json
import textwrap


def models() -> None:
    """List each model's tasks, abilities and hyperparameters."""
    from recolab.models import plugins, registry
    from recolab.models.abilities import Forecasts

    for name in registry.usable():
        model = registry.model_class(name)
        summary = (model.__doc__ or model.__name__).strip().partition("\n")[0]
        print(f"{name}: {summary}")
        served = " and ".join(
            task for task in model.configs if task in model.traits.serves_histories
        )
        abilities = {
            "needs ratings, and ranks by predicted rating": model.traits.needs_ratings,
            "needs times or --order file": model.traits.needs_order,
            "needs --allow-seen, and then always runs": model.traits.needs_seen,
            "needs attributes": model.traits.needs_attributes,
            "serves new users and items from their attributes": bool(model.traits.learns_from),
            "takes context": "context" in model.traits.learns_from,
            "uses weights in ranking": model.traits.uses_weights,
            f"serves a new user's history in {served}": bool(served),
            "gives predictive intervals": issubclass(model, Forecasts),
        }
        lines = {"tasks": ", ".join(model.configs)}
        if name not in registry.MODELS:
            lines["package"] = plugins.package_of(name)
        lines["notes"] = "; ".join(text for text, holds in abilities.items() if holds)
        first: dict[str, object] = {}
        for task, config in model.configs.items():
            defaults = config().model_dump(mode="json")
            shown = {
                key: value for key, value in defaults.items() if (key, value) not in first.items()
            }
            lines[f"in {task}" if first else "defaults"] = " ".join(
                f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in shown.items()
            )
            first = first or defaults
        searches = {
            task: " ".join(f"{key}={among}" for key, among in config.search.items())
            for task, config in model.configs.items()
        }
        if len(set(searches.values())) == 1:
            lines["tunes"] = searches[task]
        else:
            lines["tunes"] = "; ".join(f"in {task}, {text}" for task, text in searches.items())
        for label, text in lines.items():
            if text:
                indent = f"  {label:<12}"
                print(textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=" " * 14))
        print()
    print("Change a hyperparameter with --set, as in `recolab run --set mf.n_factors=64`.")
    print("null is chosen from the data: epochs by early stopping, regularization by its density.")
    print("--tune searches the ranges shown, where x4 is four times the value chosen that way.")
