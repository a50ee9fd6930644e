"""Save a tiny model of each kind that has none yet, trained on simulated data, with its list.

A model that takes features has one in each format. An example that exists is never rewritten: it
stands for what users have stored.
"""

import json
from pathlib import Path

import recolab
from planted import planted_log, planted_tables
from recolab.models import registry
from recolab.storage import FORMAT

SMALL = {"n_factors": 3, "mlp_factors": 3, "layers": [4, 2], "n_horizontal": 2, "epochs": 30}


def small(config):
    return {key: SMALL[key] for key in SMALL if key in config.model_fields}


if __name__ == "__main__":
    folder = Path(__file__).parent / "saved_models" / f"format-{FORMAT}"
    index = folder / "lists.json"
    lists = json.loads(index.read_text()) if index.exists() else {}
    earlier = {path.name for path in folder.parent.glob("format-*/*")}
    rows = planted_log(n_users=16, n_clubs=2, club_size=12)
    tables = planted_tables(range(18), range(100, 127), n_clubs=2, club_size=12)
    tables["items"]["title"] = "The " + tables["items"]["shelf"] + " book"
    data = recolab.read(rows, **tables, item_features="shelf,size,title:text", context_cols="hour")
    for name in registry.MODELS:
        model_class = registry.model_class(name)
        for task, config in model_class.configs.items():
            kind = f"{name}-{task}"
            if kind not in lists and (kind not in earlier or model_class.learns_from):
                settings = small(config)
                if name == "blend":
                    members = config().member_configs.items()
                    settings = {"member_settings": {n: small(type(own)) for n, own in members}}
                model = recolab.fit(name, data, task, **settings)
                model.save(folder / kind)
                lists[kind] = model.recommend(["u0"], k=5)[["item", "score"]].to_dict("list")
    index.write_text(json.dumps(lists, indent=1) + "\n")
