# /// script
# requires-python = "==3.11.*"
# dependencies = [
#     "recbole==1.2.1", "torch==2.13.0", "numpy<2", "pandas<2.3", "scipy<1.12", "setuptools<80",
# ]
# [tool.uv]
# override-dependencies = ["ray; sys_platform == 'never'"]  # only its tuner uses Ray
# ///
"""Time RecBole with its own trainer and evaluator. It writes logs in the working directory."""

import sys
from pathlib import Path
from typing import Any

import harness
import numpy as np
from harness import Data, timed

COMMON = {
    "data_path": ".",
    "load_col": {"inter": ["user_id", "item_id", "timestamp"]},
    "eval_args": {"split": {"LS": "test_only"}, "order": "TO", "group_by": "user", "mode": "full"},
    "metrics": ["NDCG"],
    "topk": [10],
    "valid_metric": "NDCG@10",
    "eval_batch_size": 2**16,
    "use_gpu": False,
}
SETTINGS: dict[str, dict[str, Any]] = {
    "NeuMF": {
        "mf_embedding_size": 32,
        "mlp_embedding_size": 64,
        "mlp_hidden_size": [64, 32],
        "dropout_prob": 0.0,
        "train_neg_sample_args": {"distribution": "uniform", "sample_num": 4},
        "train_batch_size": 2048,
    },
    "Caser": {
        "MAX_ITEM_LIST_LENGTH": 5,
        "embedding_size": 50,
        "nv": 4,
        "nh": 16,
        "dropout_prob": 0.3,
        "reg_weight": 0.0,
        "loss_type": "CE",
        "train_neg_sample_args": None,
        "train_batch_size": 1024,
        "eval_batch_size": 1024,
        "learning_rate": 0.003,
    },
}


def two_epochs(name: str, data: Data, times_ranking: bool = False) -> float:
    from recbole.config import Config
    from recbole.data import create_dataset, data_preparation
    from recbole.trainer import Trainer
    from recbole.utils import get_model, init_seed

    users, items = np.append(data.users, data.test_users), np.append(data.items, data.test_items)
    Path("log").mkdir(exist_ok=True)
    header = "user_id:token\titem_id:token\ttimestamp:float"
    rows = np.column_stack([users, items, np.arange(len(users))])
    np.savetxt("log/log.inter", rows, "%d", "\t", header=header, comments="")
    del sys.argv[1:]  # RecBole would read them as settings
    config = Config(name, "log", config_dict=COMMON | SETTINGS[name])
    init_seed(0, reproducibility=False)
    train, _, test = data_preparation(config, create_dataset(config))
    trainer = Trainer(config, get_model(name)(config, train.dataset))
    for epoch in range(2):
        with timed():
            trainer._train_epoch(train, epoch)
    if not times_ranking:
        return float(trainer.evaluate(test, load_best_model=False)["ndcg@10"])
    harness.readings.clear()
    with timed():
        return float(trainer.evaluate(test, load_best_model=False)["ndcg@10"])


harness.main(
    {
        "neumf-epoch RecBole": lambda data: two_epochs("NeuMF", data),
        "neumf-rank RecBole": lambda data: two_epochs("NeuMF", data, times_ranking=True),
        "caser-epoch RecBole": lambda data: two_epochs("Caser", data),
    }
)
