"""What a process loads to open a model and serve it. import-linter cannot see lazy imports."""

import subprocess
import sys

import recolab

SCRIPT = """
import sys, recolab
from recolab.serving.current import Current
from recolab.serving.service import Service
model = recolab.load(sys.argv[1])
model.recommend(model.users.ids[:2], exclude=model.items.ids[:2])
Current(Service([sys.argv[1]]))
print(*sys.modules)
"""


def test_loading_and_serving_import_no_reader_downloader_or_training_code(log):
    recolab.fit("blend", log, "ranking", members=["ease", "ials"]).save("model")
    modules = subprocess.check_output([sys.executable, "-c", SCRIPT, "model"], text=True).split()
    barred = ("ingest", "training", "evaluation", "pipeline", "ensembles.stacking")
    barred = (*(f"recolab.{name}" for name in barred), "pooch", "clevercsv", "optuna", "mlflow")
    assert "recolab.ensembles.blend" in modules
    assert [name for name in modules if name.startswith(barred)] == []
