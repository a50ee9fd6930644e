"""Write a folder that serves one model with none of the tools that trained it."""

import shutil
import sys
from collections.abc import Iterable
from importlib.metadata import distribution, version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from packaging.requirements import Requirement

import recolab
from recolab import storage
from recolab.errors import InputError
from recolab.files import new_folder, read_json, write_json, write_text
from recolab.models import registry
from recolab.ranking.trained import TrainedModel
from recolab.redaction import redact_url
from recolab.tracking.folders import model_folder

FORMAT, MANIFEST = 1, "export.json"
# What serving imports. The ranker's trees are walked by a kernel, so LightGBM is not among them.
SERVING_NEEDS = (
    *("fastapi", "fastapi-offline", "fastparquet", "filelock", "numba", "numpy", "pandas"),
    *("platformdirs", "prometheus-client", "psutil", "pydantic", "scipy", "threadpoolctl"),
    *("typer", "uvicorn"),
)
LEFT_OUT = (
    *("__pycache__", "custom", "evaluation", "flows", "ingest", "monitoring", "neural"),
    *("pipeline", "production", "report", "training", "validation"),
)
TEMPLATES = ("Dockerfile", "README.md", "requirements.txt")


def export(model: str, out: Path) -> str:
    """Write the folder, and return what to tell the user."""
    _check_vacant(out)
    with model_folder(model) as saved, new_folder(out) as draft:
        trained = TrainedModel.load(saved)
        _check_servable(trained)
        trained.save(draft / "model")
        shutil.copytree(
            Path(recolab.__file__).parent,
            draft / "recolab",
            ignore=shutil.ignore_patterns(*LEFT_OUT),
        )
        # With this, the copied package knows its version without being installed.
        metadata = f"Metadata-Version: 2.1\nName: recolab\nVersion: {version('recolab')}\n"
        write_text(draft / f"recolab-{version('recolab')}.dist-info" / "METADATA", metadata)
        has_index = (draft / "model" / storage.INDEX).exists()
        facts = {
            "model": trained,
            "source": redact_url(model),
            "pins": pinned([*SERVING_NEEDS, *(["faiss-cpu"] if has_index else [])]),
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        }
        loader = PackageLoader("recolab.production")
        templates = Environment(
            loader=loader, undefined=StrictUndefined, keep_trailing_newline=True
        )
        for name in TEMPLATES:
            write_text(draft / name, templates.get_template(f"{name}.jinja").render(facts))
        contents = sorted(path.name for path in draft.iterdir())
        manifest = {"recolab_format": FORMAT, "source": facts["source"], "contents": contents}
        write_json(draft / MANIFEST, manifest)
    return (
        f"Wrote {out}, which serves {trained.name}. In that folder, and in a new environment:\n"
        "  pip install -r requirements.txt\n  python -m recolab serve model"
    )


def pinned(names: Iterable[str]) -> list[str]:
    """Return these packages and all that they need, at the versions that are installed here."""
    pins, left, done = set(), [(name, "") for name in names], set()
    while left:
        if (wanted := left.pop()) in done:
            continue
        done.add(wanted)
        package = distribution(wanted[0])
        pins.add(f"{package.name.lower()}=={package.version}")
        for need in map(Requirement, package.requires or ()):
            if need.marker is None or need.marker.evaluate({"extra": wanted[1]}):
                left += [(need.name, extra) for extra in ("", *need.extras)]
    return sorted(pins)


def _check_servable(trained: TrainedModel) -> None:
    name, config = trained.name, trained.model.config
    if any(".neural." in module for module in registry.modules(name, config)):
        raise InputError(
            f"This {name} needs TensorFlow, which an exported folder leaves out. Serve it with "
            "`recolab serve`, or export a classic model or a ranker with no network in it."
        )
    if plugins := registry.packages(name, config):
        raise InputError(
            f"This model needs the plug-in {', '.join(plugins.values())}, which an exported "
            "folder leaves out. Serve it with `recolab serve`."
        )


def _check_vacant(out: Path) -> None:
    """An earlier export is replaced, unless a user has added a file to it."""
    if not out.exists():
        return
    if out.is_file() or Path.cwd().is_relative_to(out.resolve()):
        raise InputError(f"--out {out}: name a new folder.")
    try:
        own = {MANIFEST, *read_json(out / MANIFEST)["contents"]}
    except (OSError, ValueError, KeyError, TypeError):
        own = set()
    if others := sorted({path.name for path in out.iterdir()} - own):
        raise InputError(f"{out} holds {others[0]}, which no export wrote. Name a new folder.")
