"""Compare `recolab estimate` with obp on the small Open Bandit Dataset (Saito et al. 2021).

uv run python benchmarks/open_bandit.py FOLDER

FOLDER is `obd` of github.com/st-tech/zr-obp, and holds random/all/all.csv and bts/all/all.csv. Each
log is used to evaluate the other log's policy, whose real click rate is known. obp gets the same
policy, with either the same click model or its own. uv runs obp in a separate environment.
"""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import recolab
from recolab.exploration.estimation.click_model import ClickModel
from recolab.exploration.estimation.log import read_log
from recolab.exploration.estimation.tables import LogOptions
from recolab.exploration.estimation.targets import Fixed
from recolab.types import Floats

PEER = Path(__file__).resolve().parent / "libraries" / "obp_peer.py"
N_ITEMS, TOLERANCE = 80, 1e-9


def click_model(log: Path, policy: pd.DataFrame) -> Floats:
    """Return the rows x items click rates that `estimate` predicts with its default seed."""
    target = Fixed.read(read_log(log, None, LogOptions()), policy)
    rates = ClickModel(target, np.random.default_rng(0)).predict(np.arange(len(target.log)), 0)
    return rates[:, target.items.find(pd.Series(range(N_ITEMS)))]


def of_obp(log: Path, probs: pd.DataFrame, rates: Floats) -> pd.DataFrame:
    with TemporaryDirectory() as scratch:
        np.savez(inputs := Path(scratch, "inputs.npz"), policy=probs.to_numpy(), rates=rates)
        command = ["uv", "run", "--quiet", "--script", str(PEER), str(log), str(inputs)]
        said = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return pd.DataFrame(json.loads(said)).add_prefix("obp, ").add_suffix(" click model")


def main(folder: str) -> None:
    logs = {name: Path(folder, name, "all", "all.csv") for name in ("random", "bts")}
    shown = pd.read_csv(logs["bts"]).rename(columns={"item_id": "item"})
    shares = pd.crosstab(shown["item"], shown["position"], normalize="columns")
    policies = {"bts": shares, "random": shares * 0 + 1 / N_ITEMS}
    worst = 0.0
    for (logger, log), (name, probs) in zip(logs.items(), policies.items(), strict=True):
        policy = probs.melt(value_name="probability", ignore_index=False).reset_index()
        ours = recolab.estimate(log, policy).estimates.set_index("estimator")
        table = ours.join(of_obp(log, probs, click_model(log, policy)))
        worst = max(
            worst, (table["value"] - table["obp, same click model"]).abs().max(skipna=False)
        )
        real = pd.read_csv(logs[name])["click"].mean()
        print(f"\nThe {name} policy, from the {logger} log. Its own log has {real:.4f}.")
        print(table.to_string(float_format="{:.6f}".format))
    print(f"\nThe largest difference on the same inputs: {worst:.1e}")
    sys.exit(not worst < TOLERANCE)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
