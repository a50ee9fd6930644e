"""The parts that the classic models' estimates of their cost share. Seconds are on two cores."""

from recolab.models.abilities import Cost, Shape
from recolab.models.config import MOST_VALIDATION_USERS, EpochConfig
from recolab.types import Task

# Any step reads and numbers its rows and ids twice, saves and loads its model, and writes tables.
STEP_SECONDS, ROW_SECONDS, ID_SECONDS = 0.2, 6e-7, 3e-6
TESTED_SHARE = 0.3  # of the users: all of them in leave-one-out, and a tenth in a backtest
# A model with a half-life is fitted up to three more times to choose it, if the log has dates.
FITS_WITH_A_HALF_LIFE = 4
PRODUCTS_A_SECOND = 4e10
SCANNED_ITEMS = 40_000  # of a larger catalogue, the bound on the items' lengths skips the rest
PAIR_SECONDS = 0.01  # of the validation after each epoch, apart from any lists


def step_cost(
    shape: Shape, fitting: float, n_bytes: float, a_list: float = 0, n_validations: float = 0
) -> Cost:
    """Return the cost of a step from the seconds of all its fits and of one list."""
    fixed = STEP_SECONDS + ROW_SECONDS * shape.n_rows + ID_SECONDS * (shape.n_users + shape.n_items)
    validated = n_validations * min(shape.n_users, MOST_VALIDATION_USERS)
    return Cost(fixed + fitting + a_list * (TESTED_SHARE * shape.n_users + validated), n_bytes)


def epochs_run(config: EpochConfig, usual_best: int) -> tuple[int, int]:
    """Return the epochs of the validation and of the refit, if this epoch is the best."""
    best = config.epochs or min(usual_best, config.max_epochs)
    return min(max(best, config.patience) + config.patience, config.planned_epochs), best


def factor_cost(
    shape: Shape, task: Task, width: int, an_epoch: float, epochs: tuple[int, int]
) -> Cost:
    """Return the cost of a model that has `width` factors for each user and each item."""
    n_validated, n_refitted = epochs
    fitting = an_epoch * (n_validated + n_refitted) + PAIR_SECONDS * n_validated
    a_list = min(shape.n_items, SCANNED_ITEMS) * width / PRODUCTS_A_SECOND + ID_SECONDS
    n_bytes = 4 * (width + 1) * (shape.n_users + shape.n_items)
    return step_cost(shape, fitting, n_bytes, a_list * (task == "ranking"), n_validated)


def solving_seconds(shape: Shape, width: int) -> float:
    """Return the time of one regression for each user and each item."""
    return width**2 * (4e-11 * shape.n_rows + 1.5e-9 * (shape.n_users + shape.n_items))
