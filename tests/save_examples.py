"""Save a tiny model of each kind that has none in today's format, with its list.

They learn from a corner of the simulated demo. An example that exists is never rewritten: it stands
for what users have stored.
"""

import json
from pathlib import Path

import recolab
from recolab.models import registry
from recolab.storage import FORMAT

SMALL = {"n_factors": 3, "mlp_factors": 3, "layers": [4, 2], "n_horizontal": 2, "epochs": 30}


def small(config):
    return {key: SMALL[key] for key in SMALL if key in config.model_fields}


def demo_corner(n_users=16):
    demo = recolab.read("demo")
    rows = demo.interactions
    for role, count in (("item", 30), ("user", n_users)):
        rows = rows[rows[role].isin(rows[role].value_counts().index[:count])]
    users = demo.users[demo.users["user"].isin(rows["user"])]
    items = demo.items[demo.items["item"].isin(rows["item"])]
    rows.attrs = {"simulated": True}
    return recolab.read(rows, users=users, items=items, context_cols="hour")


if __name__ == "__main__":
    folder = Path(__file__).parent / "saved_models" / f"format-{FORMAT}-demo"
    index = folder / "lists.json"
    lists = json.loads(index.read_text()) if index.exists() else {}
    data = demo_corner()
    user = int(data.interactions["user"].value_counts().index[-1])
    for name in registry.MODELS:
        for task, config in registry.model_class(name).configs.items():
            if (kind := f"{name}-{task}") not in lists:
                settings = small(config)
                if name == "blend":
                    members = config().member_configs.items()
                    settings = {"member_settings": {n: small(type(own)) for n, own in members}}
                if name == "ranker":  # its trees need more users than the others have
                    model = recolab.fit(name, demo_corner(150), allow_seen=True, n_trees=12)
                    assert model.model.trees
                else:
                    model = recolab.fit(name, data, task, **settings)
                model.save(folder / kind)
                listed = model.recommend([user], k=5)[["item", "score"]].to_dict("list")
                lists[kind] = {"user": user, **listed}
    index.write_text(json.dumps(lists, indent=1) + "\n")
