"""Figure 4c: each fine-tuned model beside the same network trained from random weights."""

from matplotlib.axes import Axes

from capsule.report.figures import style
from capsule.report.findings import Findings
from capsule.results.records import FineTuned

_MOST_ROWS = 12


def _rows(found: Findings) -> list[tuple[str, str, FineTuned]]:
    by_model = found.results.fine_tuned.items()
    return [(model, *one) for model, cohorts in by_model for one in cohorts.items()][:_MOST_ROWS]


def _label(model: str, cohort: str) -> str:
    return f"{style.wrapped(model)}\n{style.wrapped(f'on {cohort}')}"


def inches(found: Findings) -> float:
    lines = [_label(model, cohort).count("\n") + 1 for model, cohort, _ in _rows(found)]
    return bool(lines) * (0.6 + len(lines) * (0.06 + 0.115 * max(lines, default=0)))


def draw(aucs: Axes, gains: Axes, found: Findings) -> None:
    rule, rows, results = found.plan.hypotheses.h3, _rows(found), found.results
    assert rule
    for place, (model, _, one) in enumerate(rows):
        for look, arm, offset in (
            (style.look(results, model), one.tuned, -0.17),
            ({"color": "black", "marker": "|"}, one.from_random_weights, 0.17),
        ):
            row = style.ForestRow(model, arm.auc, arm.ci95)
            style.mark_as(aucs, look, row, place + offset, upright=False)
        row = style.ForestRow(model, one.gain.delta, one.gain.ci95)
        style.mark(gains, results, row, place, upright=False)
    for axes, threshold in ((aucs, rule.min_auc), (gains, rule.min_gain)):
        style.label_rows(axes, [""] * len(rows))
        axes.axvline(threshold, **style.THRESHOLD)
    aucs.set_yticklabels([_label(model, cohort) for model, cohort, _ in rows])
    style.auc_axis(aucs)
    gains.axvline(0, **style.GUIDE)
    gains.margins(x=0.15)
    gains.locator_params(axis="x", nbins=4)
    gains.set_xlabel("Minus that from random weights")
