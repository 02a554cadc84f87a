"""`results.json` of a transfer study. An undefined value is null."""

from typing import Literal

from capsule.choices import POOLED
from capsule.evidence.cell_scores import FEW_SHOT, FINE_TUNED
from capsule.evidence.record import Record
from capsule.results.records import Outline
from capsule.stats.delong import Interval

Metric = Literal["auc", "f1"]


class Estimate(Record):
    value: float
    ci95: Interval | None


class CellArm(Record):
    f1: Estimate
    auc: Estimate
    donor_auc: Estimate


class CellAnalysis(Record):
    name: str
    cohort: str
    stratum: str
    fraction: float  # of the training and validation cells, whose labels were used
    by_cell: bool  # whether cells were split in place of donors, on purpose
    labelled_cells: int  # for training
    test_cells: int
    test_cases: int
    test_controls: int
    all_case_f1: float  # of calling every cell a case
    arms: dict[str, CellArm]
    gains: dict[Metric, Estimate]  # few-shot minus pretrained-only

    @property
    def lead(self) -> CellArm:
        """The arm that the study's claims are about."""
        return self.arms.get(FEW_SHOT) or self.arms[FINE_TUNED]


class RankedGene(Record):
    rank: int
    gene: str
    symbol: str
    attention: float  # the mean over the cells that hold it
    cells: int
    donors: int
    stability: float  # the share of draws of donors in which it is in the list
    rank_before: int  # in the model before fine-tuning
    rank_by_expression: int

    @property
    def label(self) -> str:
        return self.symbol or self.gene


class GeneList(Record):
    stratum: str
    cohort: str | None  # None for all of them together
    cells: int
    donors: int
    ranked: int  # genes in enough cells
    top: list[RankedGene]

    @property
    def genes(self) -> list[str]:
        return [one.gene for one in self.top]

    def find(self, name: str) -> RankedGene | None:
        wanted = name.casefold()
        named = (one for one in self.top if wanted in (one.gene.casefold(), one.symbol.casefold()))
        return next(named, None)


class Genes(Record):
    lists: list[GeneList]
    shared_by_strata: list[str]  # in every stratum's list
    shared_by_cohorts: dict[str, list[str]]  # by stratum: in every cohort's list
    vanishing: list[str]  # in the pooled list and in no stratum's

    @property
    def together(self) -> list[GeneList]:
        return [one for one in self.lists if one.cohort is None]

    @property
    def pooled(self) -> GeneList | None:
        return next((one for one in self.together if one.stratum == POOLED), None)

    @property
    def stratified(self) -> list[GeneList]:
        return [one for one in self.together if one.stratum != POOLED]


class Advantage(Record):
    """Few-shot minus pretrained-only in one target, as the mean over its strata."""

    cohort: str
    fraction: float
    strata: int
    gains: dict[Metric, Estimate]


class TransferResults(Outline):
    analyses: list[CellAnalysis]
    advantages: list[Advantage]
    genes: Genes

    def at(self, fraction: float) -> list[CellAnalysis]:
        """Split by donor: the source's, and the targets' with this share of their labels."""
        honest = (one for one in self.analyses if not one.by_cell)
        return [one for one in honest if one.fraction == fraction or not one.gains]

    def pairs(self, fraction: float) -> list[CellAnalysis]:
        """Each target in each cell type, split by donor."""
        return [one for one in self.at(fraction) if one.gains and one.stratum != POOLED]

    @property
    def both_splits(self) -> list[tuple[CellAnalysis, CellAnalysis]]:
        """By donor, and by cell."""
        honest = {(a.cohort, a.stratum, a.fraction): a for a in self.analyses if not a.by_cell}
        return [(honest[a.cohort, a.stratum, a.fraction], a) for a in self.analyses if a.by_cell]
