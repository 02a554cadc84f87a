"""What a run found and used, apart from its scores."""

from typing import Annotated, ClassVar

from pydantic import Field

from capsule.choices import Control, Layer, Pooling, StratumKind
from capsule.evidence.record import Record, RunFile
from capsule.plans.fields import IF_ANY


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


class ModelFacts(Record):
    """Of supplied embeddings, only the width is known."""

    arm: str
    untrained: bool
    supplied: Annotated[str | None, IF_ANY] = None  # where they came from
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
