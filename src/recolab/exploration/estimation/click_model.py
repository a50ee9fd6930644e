"""Predict the click probability of any item in any log row, by cross-fitted logistic regression.

    log odds   intercept + position + user + context + γ policy's score
               + item + item × user + item × context

Each group of effects has a normal prior whose variance is fitted (MacKay 1992), so a group with no
evidence in the log shrinks to zero. Each row is predicted by a fit that has not seen its slate.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit, logit

from recolab.exploration.estimation.targets import Target
from recolab.types import Bools, Floats, Ints

FOLDS = 5
STEPS, LONGEST_STEP = 12, 1.5
MOST_PAIRED_EFFECTS = 2**21  # an interaction with more effects than this is left out


class _Fit:
    def __init__(self, rows: Bools, design: sparse.csr_array, clicks: Floats, groups: Ints) -> None:
        """Fit the marked rows. `groups` gives each column's prior; the first is the intercept."""
        self.rows, self.design, self.groups, clicks = rows, design[rows], groups, clicks[rows]
        self.centre = logit((clicks.sum() + 0.5) / (len(clicks) + 1))
        self.effects, self.precisions = np.zeros(len(self.groups)), np.ones(len(self.groups))
        self.transposed = self.design.T  # kept, since transposing is slower than multiplying
        squares = self.design.power(2).T
        for step in range(STEPS):
            probs = expit(self.centre + self.design @ self.effects)
            self.errors, self.curvatures = clicks - probs, probs * (1 - probs)
            self.evidence = squares @ self.curvatures
            if 1 < step < STEPS - 2:  # the priors stay fixed in the first and last steps
                self._fit_priors()
            slope = self.transposed @ self.errors - self.precisions * self.effects
            self.effects += np.clip(self.solve(slope), -LONGEST_STEP, LONGEST_STEP)

    def _fit_priors(self) -> None:
        determined = np.bincount(self.groups, self.evidence / (self.evidence + self.precisions))
        sizes = np.bincount(self.groups, np.square(self.effects))
        self.precisions = ((determined + 1e-3) / (sizes + 1e-5))[self.groups]
        self.precisions[0] = 0.01

    def solve(self, vector: Floats) -> Floats:
        """Solve H x = vector by conjugate gradients, where H is the Hessian of the loss."""

        def times(x: Floats) -> Floats:
            bent = self.transposed @ (self.curvatures * (self.design @ x))
            return np.asarray(bent + self.precisions * x)

        hessian = LinearOperator((len(vector),) * 2, times, dtype=float)
        scales = 1 / (self.evidence + self.precisions)
        scaling = LinearOperator(hessian.shape, lambda x: scales * x, dtype=float)
        return np.asarray(cg(hessian, vector, rtol=1e-2, maxiter=25, M=scaling)[0])


class ClickModel:
    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        log, self.n_items = target.log, len(target.items)
        everyone = np.zeros(len(log), int)
        users = [] if log.users is None else [_one_hot(pd.factorize(log.users)[0])]
        context = log.context
        fields = [_one_hot(context.codes, context.values), *users]
        shared, paired = (
            [_one_hot(everyone), _one_hot(log.positions), *fields],
            [_one_hot(everyone)],
        )
        for field in fields:
            if field.shape[1] * self.n_items <= MOST_PAIRED_EFFECTS:
                paired.append(field)
        self.shared, self.paired = (sparse.hstack(p, format="csr") for p in (shared, paired))

        # An interaction between a column and an item is fitted only if it occurs in the log.
        cells = self.paired.tocoo()
        numbers = cells.col.astype(np.int64) * self.n_items + target.logged[cells.row]
        self.pairs, columns = np.unique(numbers, return_inverse=True)
        with_items = sparse.csr_array((cells.data, (cells.row, columns)))
        design = sparse.hstack([self.shared, target.scores[:, None], with_items], format="csr")
        paired_groups = 1 + len(shared) + _groups(paired)[self.pairs // self.n_items]
        groups = np.concatenate([_groups(shared), [len(shared)], paired_groups])
        self.folds = rng.permutation(log.slates.max() + 1)[log.slates] % FOLDS
        self.fits = [_Fit(self.folds != fold, design, log.clicks, groups) for fold in range(FOLDS)]
        self._slopes = np.zeros((FOLDS, design.shape[1]))

    def predict(self, rows: Ints, scores: Floats | float) -> Floats:
        """Return the click probabilities, as an array of rows x items."""
        logits, width = np.empty((len(rows), self.n_items)), self.shared.shape[1]
        scores = np.broadcast_to(scores, logits.shape)
        for fold, fit in enumerate(self.fits):
            own = self.folds[rows] == fold
            table = np.zeros((self.paired.shape[1], self.n_items))
            table.flat[self.pairs] = fit.effects[width + 1 :]
            base = fit.centre + self.shared[rows[own]] @ fit.effects[:width]
            logits[own] = self.paired[rows[own]] @ table + base[:, None]
            logits[own] += fit.effects[width] * scores[own]
        return np.asarray(expit(logits, out=logits))

    def add_gradient(self, rows: Ints, scores: Floats | float, slopes: Floats) -> None:
        """Accumulate an estimate's gradient, given its `slopes` by the rows x items log odds."""
        by_score = (slopes * scores).sum(axis=1)
        for fold in range(FOLDS):
            own = self.folds[rows] == fold
            self._slopes[fold] += np.concatenate(
                [
                    self.shared[rows[own]].T @ slopes[own].sum(axis=1),
                    [by_score[own].sum()],
                    (self.paired[rows[own]].T @ slopes[own]).flat[self.pairs],
                ]
            )

    def influences(self) -> Floats:
        """Return how far the noise in each row's click moves the estimate, through the fits."""
        moved = np.zeros(len(self.folds))
        for fit, slope in zip(self.fits, self._slopes, strict=True):
            moved[fit.rows] += (fit.design @ fit.solve(slope)) * fit.errors
        return moved


def _one_hot(codes: Ints, values: Floats | None = None) -> sparse.csr_array:
    """One-hot encode one or several codes per row. A code of -1 means that there is none."""
    codes = codes[:, None] if codes.ndim == 1 else codes
    values = (codes >= 0).astype(float) if values is None else values
    rows, slots = np.nonzero(values)
    shape = len(codes), codes.max(initial=0) + 1
    return sparse.csr_array((values[rows, slots], (rows, codes[rows, slots])), shape, float)


def _groups(parts: list[sparse.csr_array]) -> Ints:
    return np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])
