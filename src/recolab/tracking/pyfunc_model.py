"""The code that MLflow stores with each model, and runs to load it.

Copies of this file live in users' stores, so it uses only recolab's public interface.
"""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import recolab


class RecolabModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.recommender = recolab.load(context.artifacts["model"])

    def predict(
        self,
        context: PythonModelContext,
        model_input: pd.DataFrame,
        params: dict[str, Any] | None = None,
    ) -> pd.DataFrame:
        """A column of users gets their lists; users and items get predictions. Other columns are
        each row's context.
        """
        rows = pd.DataFrame(model_input)
        if "item" not in rows:
            return self.recommender.recommend(rows["user"], context=rows, **(params or {}))
        return rows[["user", "item"]].assign(
            prediction=self.recommender.predict(rows), fallback=self.recommender.is_fallback(rows)
        )


set_model(RecolabModel())
