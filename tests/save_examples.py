"""Save a tiny model of each kind that has none yet, trained on simulated data, with its list.

An example that exists is never rewritten: it stands for what users have stored.
"""

import json
from pathlib import Path

import recolab
from planted import planted_log
from recolab.models import registry
from recolab.storage import FORMAT

SMALL = {"n_factors": 3, "mlp_factors": 3, "layers": [4, 2], "n_horizontal": 2, "epochs": 30}

if __name__ == "__main__":
    folder = Path(__file__).parent / "saved_models" / f"format-{FORMAT}"
    index = folder / "lists.json"
    lists = json.loads(index.read_text()) if index.exists() else {}
    rows = planted_log(n_users=16, n_clubs=2, club_size=12)
    for name in registry.MODELS:
        for task, config in registry.model_class(name).configs.items():
            if (kind := f"{name}-{task}") not in lists:
                settings = {key: SMALL[key] for key in SMALL if key in config.model_fields}
                model = recolab.fit(name, rows, task, **settings)
                model.save(folder / kind)
                lists[kind] = model.recommend(["u0"], k=5)[["item", "score"]].to_dict("list")
    index.write_text(json.dumps(lists, indent=1) + "\n")
