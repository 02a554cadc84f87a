"""Figure 4d: each arm's UMAP of H2's cells, over the donors that make up each of its clusters."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import SubFigure

from capsule.arrays import Floats
from capsule.report.figures import style
from capsule.report.findings import Findings
from capsule.results.records import Recovery
from capsule.wording import number

INCHES = 3.2
_GREYS = ("#c4c4c4", "#c9c2dc", "#b9c6cf", "#cfd9c4", "#d9c6cf")
_CHOSEN = "#F0A830"
_OWN_SHARE = 0.02  # of a cluster; donors with less share one white block


def draw(panel: SubFigure, found: Findings) -> None:
    clusters, subtypes = found.clusters, found.results.subtypes
    assert clusters
    assert subtypes
    panel.suptitle("d  Subtypes (H2)", x=0.005, ha="left", fontsize=7.5, fontweight="bold")
    rows = panel.subplots(2, max(3, len(clusters.places)), height_ratios=[2.4, 1])
    for axes in rows[:, len(clusters.places) :].flat:
        axes.set_axis_off()
    for (arm, places), upper, lower in zip(clusters.places.items(), *rows, strict=False):
        recovery, theirs = subtypes.arms[arm], clusters.arms[arm][clusters.drawn]
        for index, grey in enumerate(_GREYS):
            _dots(
                upper, places[(theirs % len(_GREYS) == index) & (theirs != recovery.chosen)], grey
            )
        _dots(upper, places[theirs == recovery.chosen], _CHOSEN)
        _dots(upper, places[clusters.is_subtype[clusters.drawn]], "black", size=0.9)
        title = f"{style.wrapped(arm, 26)}\nARI {number(recovery.ari)}"
        upper.set_title(title, fontweight="normal", fontsize=7)
        upper.set(xticks=[], yticks=[], xlabel="UMAP 1")
        _donor_mix(lower, recovery, list(subtypes.donors))
    rows[0, 0].set_ylabel("UMAP 2")
    rows[1, 0].set_ylabel("Donors' shares")


def _dots(axes: Axes, places: Floats, colour: str, size: float = 2.6) -> None:
    """As one line of round-ended specks, which keeps thousands of them light in a PDF."""
    ends = np.stack([places, places + 1e-3, places * np.nan], axis=1).reshape(-1, 2)
    axes.plot(*ends.T, color=colour, linewidth=size, solid_capstyle="round", snap=False)


def _donor_mix(axes: Axes, recovery: Recovery, donors: list[str]) -> None:
    palette, blocks, colours = colormaps["tab20"], [], []
    place = {donor: index for index, donor in enumerate(donors)}
    for x, cluster in enumerate(recovery.clusters, 1):
        low = 0.0
        for donor, cells in sorted(cluster.donors.items(), key=lambda pair: -pair[1]):
            if (share := cells / cluster.cells) >= _OWN_SHARE:
                sides, ends = (x - 0.4, x + 0.4, x + 0.4, x - 0.4), (low, low, *[low + share] * 2)
                blocks.append(list(zip(sides, ends, strict=True)))
                colours.append(palette(place[donor] % palette.N))
                low += share
    axes.add_collection(PolyCollection(blocks, facecolors=colours, linewidths=0))
    count = len(recovery.clusters)
    axes.bar(range(1, count + 1), 1, 0.8, fill=False, edgecolor="#999999", linewidth=0.3)
    axes.plot(recovery.chosen + 1, 1.12, "v", color="black", markersize=3, clip_on=False)
    axes.set(xlim=(0.4, count + 0.6), ylim=(0, 1), yticks=[0, 1], xlabel="Cluster")
    axes.set_xticks(range(1, count + 1, 1 + count // 9))
