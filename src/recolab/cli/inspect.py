"""`recolab inspect`, which shows how data is read without training on it."""

from typing import Any

from recolab.cli.options import Config, Data, Test, experiment_of, with_data_options
from recolab.errors import InputError
from recolab.terminal import printable

SHOWN_ROWS = 5


@with_data_options
def inspect(
    data: Data = None, test: Test = None, config: Config = None, **data_options: Any
) -> None:
    """Say how the data is understood, give its statistics, and validate it."""
    if not data and not config:
        raise InputError("Name the data, as in `recolab inspect orders.csv`.")
    from pyarrow.dataset import dataset

    from recolab.pipeline.inspection import inspected, introduction, statistics

    plan, verdict = inspected(experiment_of(data, config, data_options, test=test))
    first = dataset(plan.validate.folder / "dataset" / "interactions.parquet").head(SHOWN_ROWS)
    figures = statistics(plan.summary) | {"Tasks": ", ".join(plan.summary["tasks"])}
    if share := plan.summary.get("tie_share"):
        figures["Tied times"] = f"{share:.1%} of rows"
    lines = [
        *introduction(plan, verdict),
        "",
        *(f"{label:<20}{figure}" for label, figure in figures.items()),
        "",
        first.to_pandas().to_string(index=False),
    ]
    print(printable("\n".join(lines)))
