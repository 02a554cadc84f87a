"""Figure 4: every arm's AUC on every external cohort, and the models side by side."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.report.figures import style
from capsule.report.findings import Findings


def draw(found: Findings) -> Figure:
    results = found.results
    names = [f"{name} ({one.cases}/{one.controls})" for name, one in results.transfer.items()]
    left = style.grouped_inches(results, names) + 0.45 if names else 0
    right = max(0.6, style.rows_inches(found.models)) + 0.45 if len(found.models) > 1 else 0
    upper = max(0.25, left, right)
    figure = style.new_figure(results, upper + 0.95, legend=bool(names))
    (a, b), (c, d) = style.two_by_two(figure, upper - 0.4, -0.15)
    _cohorts(a, found, names)
    _models(b, found)
    c.set_title("c  Fine-tuning (H3)")
    style.explain_absence(c, _why_absent(found, "H3", "The plan has no fine-tuning."))
    d.set_title("d  Subtypes (H2)")
    style.explain_absence(d, _why_absent(found, "H2", "The plan has no clustering."))
    return figure


def _why_absent(found: Findings, hypothesis: str, unplanned: str) -> str:
    verdicts = found.by_hypothesis.get(hypothesis)
    return f"{hypothesis} is {verdicts[0].outcome}." if verdicts else unplanned


def _cohorts(axes: Axes, found: Findings, names: list[str]) -> None:
    axes.set_title("a  External cohorts (H5)")
    if not (names and (rule := found.plan.hypotheses.h5)):
        why = "No external cohort was found." if found.plan.external else "The plan has none."
        style.explain_absence(axes, why)
        return
    style.grouped_forest(axes, found.results, names, list(found.results.transfer.values()))
    axes.axvline(rule.min_auc, **style.THRESHOLD)
    style.auc_axis(axes, rule.min_lower_bound)


def _models(axes: Axes, found: Findings) -> None:
    axes.set_title("b  Models side by side")
    if len(found.models) < 2:
        style.explain_absence(
            axes, "Only one model was run." if found.models else "No model was run."
        )
        return
    arms = found.results.primary.arms
    style.forest(
        axes, found.results, [style.ForestRow(m, arms[m].auc, arms[m].ci95) for m in found.models]
    )
    style.auc_axis(axes)
