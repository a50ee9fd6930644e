"""A run's data, as MLflow describes a dataset."""

import json

from mlflow.entities import Dataset, DatasetInput
from mlflow.types import ColSpec, Schema
from mlflow.utils.validation import MAX_DATASET_NAME_SIZE

from recolab.tracking.records import DatasetRecord

TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double", "M": "datetime"}  # by dtype.kind


def dataset_input(record: DatasetRecord) -> DatasetInput:
    columns = [ColSpec(TYPES.get(t.kind, "string"), name) for name, t in record.dtypes.items()]
    dataset = Dataset(
        record.name[:MAX_DATASET_NAME_SIZE],
        record.digest,
        source_type="local",
        source=json.dumps({"uri": record.path}),
        schema=json.dumps({"mlflow_colspec": Schema([*columns]).to_dict()}) if columns else None,
        profile=json.dumps(record.profile),
    )
    return DatasetInput(dataset)
