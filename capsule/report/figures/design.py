"""Figure 1: the pipeline with this run's counts, the hypotheses, and what could be had."""

from collections import Counter

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from capsule.report.figures import style
from capsule.report.findings import Findings
from capsule.wording import some

_ARROW = {"arrowstyle": "-|>", "color": "#555555", "linewidth": 0.7, "shrinkA": 0, "shrinkB": 1}
_LINE_INCHES = 0.135


def draw(found: Findings) -> Figure:
    nodes, inputs = _hypothesis_nodes(found), _inputs(found)
    graph = len(nodes) * (0.2 + _LINE_INCHES * max(len(lines) for lines in nodes.values()))
    lower = max(0.9, graph, style.rows_inches([name for name, _, _ in inputs], 30))
    figure = style.new_figure(found.results, lower + 1.6, legend=False)
    rows = figure.add_gridspec(2, 1, height_ratios=[1.1, lower + 0.3])
    _pipeline(figure.add_subfigure(rows[0]).subplots(), found)
    left, right = figure.add_subfigure(rows[1]).subplots(1, 2)
    _hypotheses(left, nodes)
    _availability(right, inputs)
    return figure


def _canvas(axes: Axes, title: str, width: float, height: float) -> None:
    axes.set(title=title, xlim=(-0.02, width + 0.02), ylim=(height - 0.5, -0.5))
    axes.set_axis_off()


def _box(axes: Axes, left: float, middle: float, width: float, height: float, text: str) -> None:
    corner = (left, middle - height / 2)
    look = {"facecolor": "#f3f3f3", "edgecolor": "#888888", "linewidth": 0.6}
    axes.add_patch(FancyBboxPatch(corner, width, height, "square,pad=0", **look))  # type: ignore[arg-type]
    axes.text(left + width / 2, middle, text, ha="center", va="center", linespacing=1.3)


def _pipeline(axes: Axes, found: Findings) -> None:
    results, primary = found.results, found.results.primary
    donors, available = (
        primary.cases + primary.controls,
        sum(d.available for d in found.cohort.donors),
    )
    stages = [
        ["COUNTS", some(available, "cell"), some(found.cohort.genes, "gene")],
        ["SAMPLE", some(primary.cells, "cell"), some(donors, "donor")],
        [
            "ARMS",
            f"baseline, {some(len(found.models), 'model')}",
            some(len(results.controls), "control"),
        ],
        ["HELD-OUT FITS", some(donors, "fold"), some(primary.cases * primary.controls, "pair")],
        ["VERDICTS", f"{len(found.by_hypothesis)} asked", f"{len(found.judged.verdicts)} given"],
    ]
    _canvas(axes, "a  Pipeline", len(stages) - 0.13, 1)
    for place, lines in enumerate(stages):
        _box(axes, place, 0, 0.87, 0.9, "\n".join(lines))
        if place:
            axes.annotate("", (place, 0), (place - 0.13, 0), arrowprops=_ARROW)


def _hypothesis_nodes(found: Findings) -> dict[str, list[str]]:
    tallies: dict[str, Counter[str]] = {}
    for verdict in found.judged.verdicts:
        name = verdict.id if verdict.id in found.plan.hypotheses.rules else "Own tests"
        tallies.setdefault(name, Counter())[verdict.outcome] += 1
    return {
        name: [f"{outcome} ({n})" if tally.total() > 1 else outcome for outcome, n in tally.items()]
        for name, tally in tallies.items()
    }


def _hypotheses(axes: Axes, nodes: dict[str, list[str]]) -> None:
    _canvas(axes, "b  Hypotheses", 1, len(nodes))
    sources = {"H4": "Nested samples", "H5": "External cohorts"}
    sources |= {"H2": "Cell clusters", "H3": "Fine-tuning", "H4s": "Smaller samples"}
    root = (len(nodes) - 1) / 2
    _box(axes, 0, root, 0.17, 0.7, "Arms")
    for row, (name, outcomes) in enumerate(nodes.items()):
        axes.plot([0.17, 0.2, 0.2], [root, root, row], color="#555555", linewidth=0.7)
        axes.annotate("", (0.56, row), (0.2, row), arrowprops=_ARROW)
        edge = sources.get(name, "Primary cohort")
        axes.annotate(
            edge,
            (0.375, row),
            (0, 2),
            textcoords="offset points",
            ha="center",
            va="bottom",
            fontsize=6.5,
        )
        text = (
            f"{name}: {outcomes[0]}"
            if len(outcomes) == 1 and len(name) < 4
            else "\n".join([name, *outcomes])
        )
        _box(axes, 0.56, row, 0.44, 0.86, text)


def _inputs(found: Findings) -> list[tuple[str, str, bool]]:
    facts, rows = found.results.facts, []
    for name in found.plan.cohorts:
        cohort = facts.cohorts.get(name)
        state = (
            ("simulated cohort" if cohort.simulated else "cohort read")
            if cohort
            else "cohort absent"
        )
        rows.append((name, state, bool(cohort)))
    for model in found.plan.models:
        ran = model.arm in facts.models
        weights = "random weights" if model.untrained else "trained weights"
        state = "supplied" if model.supplied else weights if ran else "weights absent"
        rows.append((model.arm, state, ran))
    return rows


def _availability(axes: Axes, inputs: list[tuple[str, str, bool]]) -> None:
    _canvas(axes, "c  Data and models", 1, len(inputs))
    for row, (name, state, had) in enumerate(inputs):
        axes.plot(0.02, row, "o", color="black", markerfacecolor="black" if had else "white")
        axes.text(0.06, row, style.wrapped(name, 30), va="center")
        axes.text(1, row, state, ha="right", va="center", color="#555555")
        axes.axhline(row + 0.5, **style.RULE)
