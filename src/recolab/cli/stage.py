"""`recolab stage ...`: the commands of `dvc.yaml`."""

import typer

from recolab.types import Task

app = typer.Typer(help="One stage of dvc.yaml, configured by params.yaml.", rich_markup_mode=None)


@app.command()
def download() -> None:
    from recolab.pipeline import dvc_stages

    dvc_stages.download()


@app.command()
def code() -> None:
    from recolab.pipeline import dvc_stages

    dvc_stages.code()


@app.command()
def validate() -> None:
    from recolab.pipeline import dvc_stages

    print(dvc_stages.validate())


@app.command()
def split(task: Task) -> None:
    from recolab.pipeline import dvc_stages

    dvc_stages.split(task)


@app.command()
def train(task: Task, model: str) -> None:
    from recolab.pipeline import dvc_stages

    dvc_stages.train(task, model)


@app.command()
def evaluate(task: Task, model: str) -> None:
    from recolab.pipeline import dvc_stages

    dvc_stages.evaluate(task, model)


@app.command()
def report() -> None:
    from recolab.pipeline import dvc_stages

    print(result := dvc_stages.report())
    if result.failed:
        raise typer.Exit(1)
