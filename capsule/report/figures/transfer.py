"""Figure 4: every arm's AUC on every external cohort."""

from matplotlib.figure import Figure

from capsule.plans.schema import Plan
from capsule.report.figures import style
from capsule.results.records import Results
from capsule.wording import some


def draw(results: Results, plan: Plan) -> Figure | None:
    if not (results.transfer and (rule := plan.hypotheses.h5)):
        return None
    titles = [
        style.wrapped(
            f"{name} ({some(found.cases, 'case')}, {some(found.controls, 'control')})", 60
        )
        for name, found in results.transfer.items()
    ]
    rows = style.rows_inches(list(results.primary.arms))
    inches = 0.55 + sum(rows + 0.3 + 0.14 * title.count("\n") for title in titles)
    figure = style.new_figure(results, inches, legend=False)
    panels = figure.subplots(len(titles), sharex=True, squeeze=False)[:, 0]
    for axes, title, found in zip(panels, titles, results.transfer.values(), strict=True):
        estimates = [style.ForestRow(name, arm.auc, arm.ci95) for name, arm in found.arms.items()]
        style.forest(axes, results, estimates)
        axes.axvline(rule.min_lower_bound, **style.GUIDE)
        axes.axvline(rule.min_auc, **style.THRESHOLD)
        axes.set(title=title, xlim=(-0.02, 1.02))
    panels[-1].set_xlabel("AUC on the external cohort")
    return figure
