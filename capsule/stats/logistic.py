"""Many L2 logistic regressions at once, by Newton's method with conjugate gradients.

The problems of a fold share one design and differ in their donors' weights, so every step is a
matrix product. In the design's principal axes the Hessian is close to its diagonal, which then
serves as the preconditioner.
"""

import numpy as np
from scipy.special import expit

from capsule.arrays import Bools, Floats

_MOST_STEPS = 200
_SETTLED = 1e-7  # the largest change in any log-odds that still counts as converged
_STEP_ACCURACY = 1e-4  # of the squared residual, relative to its start
_TINY = 1e-300


def principal_design(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """Rotate centred (folds, rows, features) into the training rows' span, and add an intercept.

    The L2 penalty ignores rotation, so fitted log-odds are unchanged.
    """
    if train.shape[2] <= train.shape[1]:
        _, axes = np.linalg.eigh(train.mT @ train)
    else:
        values, vectors = np.linalg.eigh(train @ train.mT)
        spanned = values > 1e-13 * values[:, -1:]
        axes = train.mT @ (vectors / np.sqrt(np.where(spanned, values, np.inf))[:, None])

    def design(rows: Floats) -> Floats:
        return np.pad(rows @ axes, ((0, 0), (0, 0), (0, 1)), constant_values=1)

    return design(train), design(test)


def log_loss(log_odds: Floats, labels: Bools) -> Floats:
    against = np.where(labels, -log_odds, log_odds)
    loss: Floats = np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    return loss


def fit_logistic(design: Floats, labels: Bools, weights: Floats, start: Floats) -> Floats:
    """Minimise Σ weight × log-loss + ½‖coefficients‖², leaving the last column unpenalised.

    `design` is (folds, rows, columns), `labels` (folds, 1, rows), `weights` (folds, problems,
    rows), and `start` and the result (folds, problems, columns). scikit-learn's C is a factor of
    the weights.
    """
    penalised = np.append(np.ones(design.shape[2] - 1), 0)
    squares, sign = design**2, np.where(labels, -1.0, 1.0)

    def objective(coefficients: Floats, log_odds: Floats) -> Floats:
        loss = _dot(weights, log_loss(log_odds, labels))
        return loss + _dot(coefficients, coefficients * penalised) / 2

    coefficients, log_odds = start, start @ design.mT
    value = objective(coefficients, log_odds)
    for _ in range(_MOST_STEPS):
        miss = expit(sign * log_odds)  # the chance of the wrong class; 1 − p would lose digits
        gradient = (weights * sign * miss) @ design + coefficients * penalised
        curvature = weights * miss * (1 - miss)
        step = _solve(design, curvature, penalised, curvature @ squares + penalised, -gradient)
        shift = step @ design.mT
        settled = np.abs(shift).max(axis=2, keepdims=True) < _SETTLED
        # With huge unscaled features, rounding stops progress before the log-odds settle.
        if (settled | (-_dot(gradient, step) < 1e-16 * value)).all():
            return coefficients + step
        length = np.ones_like(value)
        while True:  # halve the steps that overshoot
            trial = objective(coefficients + length * step, log_odds + length * shift)
            if not (worse := trial > value * (1 + 1e-12)).any():
                break
            length[worse] /= 2
        coefficients, log_odds, value = (
            coefficients + length * step,
            log_odds + length * shift,
            trial,
        )
    raise ArithmeticError("logistic regression did not converge")


def _dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.vecdot(first, second)[..., None]
    return products


def _solve(
    design: Floats, curvature: Floats, penalised: Floats, diagonal: Floats, target: Floats
) -> Floats:
    """Roughly solve Hessian × step = target for every problem."""
    diagonal = diagonal + _TINY
    step, residual = np.zeros_like(target), target.copy()
    direction = residual / diagonal
    size = _dot(residual, direction)
    enough = _STEP_ACCURACY * size
    for _ in range(4 * design.shape[2]):
        if not (unsolved := size > enough).any():
            break
        image = ((direction @ design.mT) * curvature) @ design + direction * penalised
        length = unsolved * size / (_dot(direction, image) + _TINY)
        step += length * direction
        residual -= length * image
        scaled = residual / diagonal
        size, previous = _dot(residual, scaled), size
        direction = scaled + unsolved * size / (previous + _TINY) * direction
    return step
