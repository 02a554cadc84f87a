"""Figure 4: the external cohorts, the models side by side, fine-tuning, and subtypes."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.report.figures import fine_tuning, style, subtypes
from capsule.report.findings import Findings
from capsule.results.records import HeadToHead

MOST_PAIRS = 3


def draw(found: Findings) -> Figure:
    results, pairs = found.results, found.results.head_to_head[:MOST_PAIRS]
    names = [f"{name} ({one.cases}/{one.controls})" for name, one in results.transfer.items()]
    left = style.grouped_inches(results, names) + 0.45 if names else 0
    aucs = max(0.45, style.rows_inches(found.models)) if found.models[1:] else 0
    gaps = sum(0.1 + 0.115 * (_label(pair).count("\n") + 1) for pair in pairs)
    upper = max(0.25, left, sum(inches + 0.45 for inches in (aucs, gaps) if inches))
    tuned = fine_tuning.inches(found)
    heights = [upper + 0.25, max(0.4, tuned), *[subtypes.INCHES] * bool(found.clusters)]
    figure = style.new_figure(results, sum(heights) + 0.3, legend=bool(names))
    rows = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    first, second, *third = (figure.add_subfigure(rows[n]) for n in range(len(heights)))

    grid = first.add_gridspec(2, 2, wspace=0.07, height_ratios=[aucs or 1, gaps or 1])
    _cohorts(first.add_subplot(grid[:, 0]), found, names)
    _models(first.add_subplot(grid[0 if pairs else slice(None), 1]), found)
    if pairs:
        _differences(first.add_subplot(grid[1, 1]), pairs)
    c, *rest = second.subplots(1, 1 + bool(tuned) + (not third), squeeze=False)[0]
    c.set_title("c  Fine-tuning (H3)")
    if tuned:
        fine_tuning.draw(c, rest[0], found)
    else:
        style.explain_absence(c, _why_absent(found, "H3", "The plan has no fine-tuning."))
    if third:
        subtypes.draw(third[0], found)
    else:
        d = rest[-1]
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


def _label(pair: HeadToHead) -> str:
    return f"{style.wrapped(pair.first)}\n{style.wrapped(f'minus {pair.second}')}"


def _differences(axes: Axes, pairs: list[HeadToHead]) -> None:
    for row, pair in enumerate(pairs):
        if pair.ci95:
            axes.plot(pair.ci95, [row, row], color="black")
        axes.plot(
            pair.delta, row, "o", color="black", markerfacecolor="black" if pair.ci95 else "w"
        )
    style.label_rows(axes, [""] * len(pairs))
    axes.set_yticklabels(list(map(_label, pairs)))
    axes.axvline(0, **style.GUIDE)
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel("Difference in AUC")
