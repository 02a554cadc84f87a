"""What a run found and used, apart from its scores."""

from typing import Annotated, ClassVar

from pydantic import Field

from capsule.choices import Control, Layer, Pooling, Role, StratumKind
from capsule.evidence.record import Record, RunFile
from capsule.plans.fields import IF_ANY, Cap, cap_order


class DonorFacts(Record):
    donor: str
    label: int
    available: int
    cells: dict[str, int]  # used at each cap


class Exclusion(Record):
    reason: str
    donor: str
    cells: int


class Characteristic(Record):
    """A covariate or a cell type, described in each class."""

    name: str
    cases: str
    controls: str


class SheetFacts(Record):
    file: str
    column: str  # of the sheet
    matches: str  # the atlas's column
    replaced: list[str]  # columns of obs that the study reads, and that the sheet changed
    unlisted: list[str]  # the first few libraries or donors that have no row
    unused: list[str]  # the first few rows that name nothing
    unused_rows: int


class CohortFacts(Record):
    name: str
    source: str  # the file's name, or "simulated"
    libraries: Annotated[int | None, IF_ANY] = None  # where there are several
    replaced: Annotated[bool, IF_ANY] = False  # by files that the user named, with --cohort
    sheet: Annotated[SheetFacts | None, IF_ANY] = None
    simulated: bool
    best_possible_auc: float | None  # known only for the plan's own simulations
    credit: str | None
    case: str
    control: str
    counts_from: str
    genes: int
    merged_columns: int
    unnamed_columns: int
    unshared_genes: Annotated[int, IF_ANY] = 0  # that some libraries lack
    repeated_barcodes: int
    donors: list[DonorFacts]
    exclusions: list[Exclusion]
    characteristics: list[Characteristic]

    def sizes(self, cap: Cap) -> "Sizes":
        cases, cells = (
            sum(d.label for d in self.donors),
            sum(d.cells[str(cap)] for d in self.donors),
        )
        return Sizes(cases=cases, controls=len(self.donors) - cases, cells=cells)

    def short_of(self, cap: Cap) -> dict[str, int]:
        """The donors who gave fewer cells, and how many."""
        given = {donor.donor: donor.cells[str(cap)] for donor in self.donors}
        return {donor: n for donor, n in given.items() if cap != "all" and n < cap_order(cap)}


class ModelFacts(Record):
    """Of supplied embeddings, only the width is known."""

    arm: str
    untrained: bool
    supplied: Annotated[str | None, IF_ANY] = None  # where they came from
    tuned: Annotated[str | None, IF_ANY] = None  # how capsule fine-tuned it, before this run
    family: Annotated[str, Field(exclude_if=lambda name: name == "Geneformer")] = "Geneformer"
    layers: int | None = None
    width: int
    layer: Layer | None = None
    pooling: Pooling | None = None
    precision: str | None = None
    vocabulary: int | None = None
    known_genes: dict[str, int]  # in each cohort
    merged_genes: dict[str, int]  # those that the model takes for aliases of another


class ControlFacts(Record):
    kind: Control
    columns: tuple[str, ...] = ()  # of obs
    of: str | None = None  # the main arm that a twin or an adjusted arm belongs to


class StratumFacts(Record):
    kind: StratumKind
    column: str
    name: str
    cases: int
    controls: int
    cells: dict[str, int]  # of each donor that has enough
    lacking: dict[str, int]  # of each donor that has too few


class Sizes(Record):
    cases: int
    controls: int
    cells: int


class GroupFacts(Record):
    """One cohort in one stratum of the transfer study, as it is split by donor."""

    cohort: str
    stratum: str
    sizes: dict[Role, Sizes]
    untestable: str | None  # why


class TrainingFacts(Record):
    ref: str  # in the cache of the machine that ran it
    weights: str  # their SHA-256
    cells: int
    steps: int
    epoch: int  # the one that was kept
    last_loss: float  # the last epoch's mean
    validation_f1: list[float]


class Landscape(Record):
    """One arm's donors on their leading principal components, each scaled to unit spread."""

    arm: str
    cases: list[list[float]]
    controls: list[list[float]]


class OwnTests(Record):
    """The user's own verdict tests."""

    files: dict[str, str]  # the SHA-256 of each
    locked: bool  # with the plan
    ran: bool
    ids: list[str] = []  # of those that ran


class Facts(RunFile):
    FILE: ClassVar[str] = "evidence/facts.json"

    cohorts: dict[str, CohortFacts]
    models: dict[str, ModelFacts]
    controls: dict[str, ControlFacts]  # by arm
    strata: list[StratumFacts]
    resampled_cells: dict[int, dict[str, int]]  # at each further seed, by donor
    own_tests: OwnTests | None = None
    norms: dict[str, list[float]] = {}  # percentiles 0, 25, 50, 75 and 100, by model
    landscape: Landscape | None = None
    absent_cohorts: dict[str, str]  # why each could not be had
    absent_models: dict[str, str]
    subtypes_untestable: Annotated[str | None, IF_ANY] = None  # what H2's cohort lacks
    groups: Annotated[list[GroupFacts], IF_ANY] = []
    trainings: Annotated[dict[str, dict[str, TrainingFacts]], IF_ANY] = {}  # by analysis and arm
