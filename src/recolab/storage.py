"""A saved model: a folder of JSON and arrays, with no pickle.

model.json     the format's version, the model's name, task and settings, and how it was trained
ids.json       the users' and items' own ids, in the model's order, the items' titles, the
               encoders of their attributes, and the distinct values of the items' table
history.npz    each user's training interactions, the encoded attributes, each item's values in
               that table, and what the fallback has counted
weights.npz    what the model learned, by name
index.faiss    the approximate index of a large catalogue, if it has one
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from recolab.arrays_file import read_arrays, write_arrays
from recolab.data.histories import Histories
from recolab.errors import InputError, RecolabError
from recolab.files import new_folder, read_json, write_json
from recolab.models import plugins, registry
from recolab.models.scaling import floored, noise_level
from recolab.types import Array

FORMAT = 3
INDEX = "index.faiss"
FALLBACK = "fallback_"  # the prefix of its arrays in history.npz
# What ranking models did before these settings existed. An older one is refitted in the same way.
_NO_HABITS = {"own_items": False, "trend": False}
FORMER_SETTINGS: dict[str, dict[str, Any]] = {
    "item-knn": {"user_scaling": 0, "popularity_scaling": 0.5},
    "autorec": _NO_HABITS | {"loss": "squared"},
    **dict.fromkeys(("deepfm", "neumf", "caser", "sasrec"), _NO_HABITS),
}


@dataclass(frozen=True)
class Contents:
    description: dict[str, Any]
    ids: dict[str, Any]
    history: dict[str, Array]
    weights: dict[str, Array]


def write(folder: Path, contents: Contents, index: bytes | None = None) -> None:
    vacant = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    own = {"model.json", "ids.json", "history.npz", "weights.npz"}
    if not vacant and (
        folder.is_file() or {path.name for path in folder.iterdir()} - {INDEX} != own
    ):
        raise InputError(f"{folder} holds something other than a saved model. Choose a new folder.")
    description = {"format": FORMAT, **contents.description}
    name, task, settings = (description[key] for key in ("name", "task", "settings"))
    _check_weights(name, contents.weights)
    if packages := registry.packages(name, registry.configure(name, task, settings)):
        description["plugins"] = packages  # only to tell a reader who lacks them what to install
    with new_folder(folder) as draft:
        write_json(draft / "model.json", description)
        write_json(draft / "ids.json", contents.ids)
        write_arrays(draft / "history.npz", contents.history)
        write_arrays(draft / "weights.npz", contents.weights)
        if index:
            (draft / INDEX).write_bytes(index)


def _check_weights(name: str, weights: dict[str, Array]) -> None:
    for key, array in weights.items():
        is_number = isinstance(array, int | float | np.generic)
        if not is_number and not (isinstance(array, np.ndarray) and not array.dtype.hasobject):
            raise RecolabError(
                f"{name} cannot be saved without pickle: {key!r} ({type(array).__name__}) is not a "
                "NumPy array of numbers or text. Convert it in `arrays`, and back in `restore`."
            )


def read(folder: Path, mapped: bool = False) -> Contents:
    if not (folder / "model.json").is_file():
        raise InputError(
            f"{folder} is not a saved model: it has no model.json. "
            "A run keeps its models in OUT/TASK/MODEL/model."
        )
    try:
        description = read_json(folder / "model.json")
        version = description.pop("format")
        contents = _migrated(folder, description, version, mapped) if version <= FORMAT else None
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise InputError(f"{folder} is damaged ({error}). Copy or save it again.") from None
    if contents is None:
        raise InputError(
            f"{folder} is in format {version}, and this recolab reads up to {FORMAT}. "
            "Upgrade recolab."
        )
    for name, package in description.get("plugins", {}).items():
        if name not in plugins.installed():
            raise InputError(
                f"This saved model needs the plug-in model {name!r}, which is not installed. "
                f"Install the package {package} into the environment that runs recolab."
            )
    return contents


def _migrated(folder: Path, description: dict[str, Any], version: int, mapped: bool) -> Contents:
    """Read the other files, and bring an older format up to date."""
    history, weights = (
        read_arrays(folder / name, mapped) for name in ("history.npz", "weights.npz")
    )
    ids = read_json(folder / "ids.json")
    if version == 1:  # it had no attributes, and only the items of its training rows
        ids |= {"encoders": {}, "id_headers": {}}
        description["n_trained_items"] = len(ids["items"])
    if version < 3:
        rules = {"weighting": "log", "allow_seen": False, "positive": None, "scenario": "for-you"}
        description = rules | {"events": {}} | description
    if f"{FALLBACK}counts" not in history:
        _count_rows(description, history, weights)
    if description["task"] == "ranking":
        former = FORMER_SETTINGS.get(description["name"], {})
        description["settings"] = former | description["settings"]
    if description["name"] == "ials":
        _pin_ials(description["settings"], history, description["n_trained_items"])
    if description["name"] == "blend":
        members = json.loads(str(weights["members"]))
        if "ials" in members:
            _pin_ials(members["ials"], history, description["n_trained_items"])
        weights["members"] = np.array(json.dumps(members))
    prefix = "" if description["name"] == "ials" else "ials/"
    if f"{prefix}item_factors" in weights and f"{prefix}spectrum" not in weights:
        _rotate_ials(weights, prefix)
    return Contents(description, ids, history, weights)


def _rotate_ials(weights: dict[str, Array], prefix: str) -> None:
    """Turn an older `ials` to the axes of its items, which changes no score. It kept every user."""
    users, items = (weights[f"{prefix}{role}_factors"] for role in ("user", "item"))
    spectrum, axes = np.linalg.eigh(items.T.astype(np.float64) @ items)
    turned = {
        "user_factors": users @ axes.astype(np.float32),
        "item_factors": items @ axes.astype(np.float32),
        "spectrum": floored(spectrum),
        "kept_users": np.arange(len(users)),
    }
    weights |= {prefix + name: array for name, array in turned.items()}


def _pin_ials(settings: dict[str, Any], history: dict[str, Array], n_items: int) -> None:
    """State the loss that an older `ials` was trained on, so that it folds users in by the same."""
    if "popularity_scaling" in settings:
        return
    settings["popularity_scaling"] = 0
    if settings["regularization"] is None:
        rows = Histories.of_arrays(history, n_items)
        root = math.sqrt(rows.n_users * n_items)
        typical_weight = len(rows.distinct) / root + settings["unobserved_weight"] * root
        scaling = typical_weight ** settings["frequency_scaling"]
        settings["regularization"] = 0.45 * noise_level(rows) / scaling


def _count_rows(
    description: dict[str, Any], history: dict[str, Array], weights: dict[str, Array]
) -> None:
    """Add the fallback that older models lack. They counted every row, and keep their lists."""
    items, n_items = history["items"], description["n_trained_items"]
    counted: dict[str, Array] = {"counts": np.bincount(items, minlength=n_items)}
    if description["task"] == "click":
        counted["clicks"] = np.bincount(items, history["ratings"], n_items)
    history |= {FALLBACK + name: array for name, array in counted.items()}
    if description["name"] == "popular":
        weights |= counted
