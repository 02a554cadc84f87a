"""Many L2 logistic regressions at once, by Newton's method with conjugate gradients.

The problems of a fold share one design and differ in their donors' labels and weights, so every
step is a matrix product. In the design's principal axes the Hessian is close to its diagonal,
which then serves as the preconditioner.
"""

from typing import NamedTuple

import numpy as np

from capsule.arrays import Floats

_MOST_STEPS = 200
# How far conjugate gradients cut the squared residual of a step, in float32 and in float64.
_STEP_ACCURACY = {4: 1e-2, 8: 1e-4}
_LARGEST_EXPONENT = 40  # squared odds must fit in float32


class Fit(NamedTuple):
    coefficients: Floats  # (folds, problems, columns)
    error: Floats  # (folds, problems): the last step's root mean square, in log-odds


def log_loss(against: Floats) -> Floats:
    """`against` is the log-odds of the wrong class."""
    return _odds_and_loss(against)[1]


def fit_logistic(
    design: Floats,
    signs: Floats,
    weights: Floats,
    start: Floats,
    *,
    tolerance: float,
    steps: int = _MOST_STEPS,
) -> Fit:
    """Minimise Σ weight × log-loss + ½‖coefficients‖², leaving the last column unpenalised.

    `design` is (folds, rows, columns), and its type sets the precision. `signs` (−1 for a case,
    else 1) and `weights` are (folds, problems, rows). scikit-learn's C is a factor of the weights.
    A problem stops once its error is under `tolerance`, or rounding allows no more progress; the
    error is infinite if `steps` run out first.
    """
    precision = np.finfo(design.dtype)
    penalised = np.append(np.ones(design.shape[2] - 1), 0).astype(design.dtype)
    squares, pull = design**2, weights * signs

    def evaluate(coefficients: Floats, against: Floats) -> tuple[Floats, Floats]:
        odds, loss = _odds_and_loss(against)
        return odds, _dot(weights, loss) + _dot(coefficients, coefficients * penalised) / 2

    coefficients, against = start, start @ design.mT * signs
    odds, value = evaluate(coefficients, against)
    for taken in range(1, steps + 1):
        hit = 1 / (1 + odds)
        miss = odds * hit  # 1 − hit would lose digits
        downhill = -(pull * miss) @ design - coefficients * penalised
        curvature = weights * miss * hit
        step = _solve(design, curvature, penalised, curvature @ squares + penalised, downhill)
        shift = step @ design.mT * signs
        error = np.sqrt(np.vecdot(shift, shift) / design.shape[1])
        stalled = _dot(downhill, step) < precision.eps**1.25 * value
        unsettled = (error > tolerance) & ~stalled[..., 0]
        if not unsettled.any():
            return Fit(coefficients + step, error)
        while True:  # halve the steps that overshoot
            moved, moved_against = coefficients + step, against + shift
            odds, trial = evaluate(moved, moved_against)
            if not (worse := (trial > value * (1 + 100 * precision.eps))[..., 0]).any():
                break
            step[worse] /= 2
            shift[worse] /= 2
        coefficients, against, value = moved, moved_against, trial
        folds, problems = unsettled.any(axis=1), unsettled.any(axis=0)
        if folds.mean() * problems.mean() < 0.7:  # go on without the rest
            rest = np.ix_(folds, problems)
            coefficients[rest], error[rest] = fit_logistic(
                design[folds],
                signs[rest],
                weights[rest],
                coefficients[rest],
                tolerance=tolerance,
                steps=steps - taken,
            )
            return Fit(coefficients, error)
    return Fit(coefficients, np.full(start.shape[:2], np.inf))


def _odds_and_loss(against: Floats) -> tuple[Floats, Floats]:
    odds = np.exp(against.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT))
    return odds, np.maximum(np.log1p(odds), against)


def _dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.vecdot(first, second)[..., None]
    return products


def _solve(
    design: Floats, curvature: Floats, penalised: Floats, diagonal: Floats, target: Floats
) -> Floats:
    """Roughly solve Hessian × step = target for every problem."""
    tiny = np.finfo(design.dtype).tiny
    inverse = 1 / (diagonal + tiny)
    step, residual = np.zeros_like(target), target.copy()
    direction = residual * inverse
    size = _dot(residual, direction)
    enough = _STEP_ACCURACY[design.itemsize] * size
    for _ in range(4 * design.shape[2]):
        if not (unsolved := size > enough).any():
            break
        image = direction @ design.mT
        image *= curvature
        image = image @ design
        image += direction * penalised
        length = unsolved * size / (_dot(direction, image) + tiny)
        step += length * direction
        image *= length
        residual -= image
        scaled = residual * inverse
        size, previous = _dot(residual, scaled), size
        direction *= unsolved * size / (previous + tiny)
        direction += scaled
    return step
