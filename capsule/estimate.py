"""A study's time and memory, scaled up from a few seconds of each kind of work."""

import resource
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from capsule.analyses.classifiers import classifier_for, null_classifier
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.sampled_counts import KEPT_BYTES
from capsule.cohorts.selection import Selection
from capsule.evidence.scores import PRIMARY
from capsule.features.baseline import Baseline
from capsule.features.foundation import ModelArm
from capsule.features.tuning import Scoring
from capsule.inputs import Inputs, TransferInputs
from capsule.models.interface import CellModel, Tokens
from capsule.plans.fields import Cap, cap_order
from capsule.plans.schema import Plan
from capsule.progress import Advance
from capsule.stats.classifier import all_but_one
from capsule.stats.permutation import null_aucs, shuffled
from capsule.stats.refits import leave_pairs_out

_TRIAL_CELLS, _TRIAL_SECONDS = 1_000, 0.5
_REPORT_SECONDS, _WORKING_BYTES = 15, 400e6  # these hardly depend on the study
_TRAINING_BYTES = 600e3  # for each layer and unit of width, as measured on V2-104M
_SCANPY_SECONDS, _SECONDS_TO_CLUSTER = 5, 5e-4  # to start, and for each cell of an arm


@dataclass(frozen=True)
class Estimate:
    seconds: dict[str, float]  # by stage
    memory_bytes: float
    cells_to_embed: int

    def on_workers(self, count: int, device: str) -> "Estimate":
        """The trial used one GPU, or every core."""
        from capsule.cluster.local import LocalWorkers, cores_here

        local = LocalWorkers(count, device)
        by_cores = cores_here() / min(cores_here(), local.count * local.cores)
        by_device = 1 / local.count if local.on_gpus else by_cores
        factors = {"embedding": by_device, "fine-tuning": by_device, "permuting": by_cores}
        seconds = {stage: value * factors.get(stage, 1) for stage, value in self.seconds.items()}
        return Estimate(seconds, self.memory_bytes * (1 + local.count), self.cells_to_embed)


def estimate(plan: Plan, inputs: Inputs | TransferInputs, opening_seconds: float) -> Estimate:
    """`inputs` may hold fewer cells a donor than the plan takes."""
    if isinstance(inputs, TransferInputs):
        jobs = inputs.study.jobs if inputs.study else []
        tuning = _fine_tuning(jobs, inputs.source, plan.cells)
        stages = {"reading": opening_seconds, "fine-tuning": tuning, "reporting": _REPORT_SECONDS}
        return Estimate(stages, _held() + _WORKING_BYTES + _training_bytes(jobs), 0)
    h3, rule = inputs.fine_tuning, plan.hypotheses.h3
    jobs = list(h3.tasks.values()) if h3 else []
    main, primary = inputs.samples.main, inputs.samples.main.cohort
    in_main = _cells(primary, plan.cells)
    read = {cells.cohort: _cells(cells.cohort, plan.cells) for cells in inputs.samples.external}
    read[primary] = _cells(primary, max([plan.cells, *plan.levels], key=cap_order))
    read[primary] += in_main * len(plan.sampling_seeds)
    tried = {cells.cohort: _spread(cells) for cells in (main, *inputs.samples.external)}

    clustering = 0.0
    if sample := inputs.subtypes:
        clustered = len(rows := sample.cells.cells["row"])
        (whole,) = (cohort for cohort in tried if cohort.name == plan.clustered)
        read[sample.cells.cohort] = int((~rows.isin(whole.cells["row"])).sum())
        tried[sample.cells.cohort] = _spread(sample.cells)
        clustering = _SCANPY_SECONDS + (len(inputs.arms) + 1) * (
            1 + clustered * _SECONDS_TO_CLUSTER
        )

    reading, kept, blocks = opening_seconds, 0.0, {}
    for cohort, cells in tried.items():
        started = time.perf_counter()
        blocks[cohort] = block = cohort.counts.read(cells.cells["row"].to_numpy())
        rest = max(0, read[cohort] - len(cohort.cells)) / block.shape[0]
        reading += (time.perf_counter() - started) * rest
        kept += 8 * block.nnz * rest * (8 * block.nnz * rest < KEPT_BYTES)
    embedding, to_embed = 0.0, 0.0
    models = [arm for arm in inputs.arms if isinstance(arm, ModelArm)]
    for arm in (*models, *inputs.twins):
        wanted = read if arm in models else {primary: in_main}
        seconds, cells_left = _embedding(arm, blocks, wanted)
        embedding, to_embed = embedding + seconds, to_embed + cells_left
    widths = [plan.baseline.components, *(arm.facts().width for arm in inputs.arms)]
    seconds_of = {
        "reading": reading,
        "embedding": embedding,
        "fitting": _fitting(plan, inputs, tried[primary], widths),
        "permuting": sum(map(_once_each(partial(_permuting, plan, main)), widths)),
        "clustering": clustering,
        "fine-tuning": _fine_tuning(jobs, h3.source.train, rule.cells or plan.cells)
        if h3 and rule
        else 0,
        "reporting": _REPORT_SECONDS,
    }
    memory = _held() + kept + _WORKING_BYTES + _training_bytes(jobs)
    return Estimate(seconds_of, memory, round(to_embed))


def _held() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (sys.platform == "darwin" or 1024)


def _fine_tuning(jobs: Sequence[Scoring], source: Selection, cap: Cap) -> float:
    """As if none were cached."""
    costs = Counter[CellModel]()
    for job in {id(job): job for job in jobs}.values():
        costs[job.tuning.model.model] += job.cost
    cohort, seconds = source.cohort, 0.0
    counts = cohort.counts.read(_spread(source).cells["row"].to_numpy())
    for model, cost in costs.items():
        cells = model.tokeniser(cohort.genes)(counts)
        seconds += cost * _pace(model, cells)[1] * sum(map(model.cost, cells)) / len(cells)
    return seconds * _cells(cohort, cap) / len(cohort.within(cap))


def _training_bytes(jobs: Sequence[Scoring]) -> float:
    sizes = (job.tuning.model.trainable.checkpoint.architecture for job in jobs)
    return max((_TRAINING_BYTES * one.layers * one.width for one in sizes), default=0)


def _cells(cohort: Cohort, cap: Cap) -> int:
    return int(cohort.available[cohort.donors].clip(upper=cap_order(cap)).sum())


def _spread(cells: Selection) -> Selection:
    """The first few cells of every donor."""
    places = cells.cells.groupby("donor").cumcount().to_numpy()
    some = places < max(2, _TRIAL_CELLS // len(cells.donors))
    return Selection("a trial", cells.cohort, cells.positions[some])


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _embedding(
    arm: ModelArm, blocks: dict[Cohort, csr_array], wanted: dict[Cohort, int]
) -> tuple[float, float]:
    """Seconds and cells, for the share of the trial's cells that the cache lacks."""
    cost, cells, examples = 0.0, 0.0, []
    for cohort, count in wanted.items():
        missing = arm.embedders[cohort.name].uncached(blocks[cohort])
        cost += sum(map(arm.model.cost, missing)) * count / blocks[cohort].shape[0]
        cells += len(missing) * count / blocks[cohort].shape[0]
        examples += missing
    if not examples:
        return 0, 0
    loading, pace = _pace(arm.model, examples)
    return loading + pace * cost, cells


def _pace(model: CellModel, cells: list[Tokens]) -> tuple[float, float]:
    """Seconds to load, and for each unit of cost."""
    examples = sorted(cells, key=len)
    loading = _seconds(lambda: list(model.encode(examples[:1])))
    count, seconds = 1, 0.0
    while seconds < _TRIAL_SECONDS and (count == 1 or count < len(examples)):
        count *= 4
        chosen = [examples[int((n + 0.5) * len(examples) / count)] for n in range(count)]
        seconds = _seconds(lambda: list(model.encode(chosen)))  # noqa: B023
    return loading, seconds / sum(map(model.cost, chosen))


class _Enough(Exception):
    pass


def _by_folds(work: Callable[[Advance], object], folds: int) -> float:
    """Stops `work` once it has shown its pace."""
    started, done = time.perf_counter(), []

    def advance(amount: float) -> None:
        done.append(amount)
        if time.perf_counter() - started > _TRIAL_SECONDS:
            raise _Enough

    with suppress(_Enough):
        work(advance)
    return (time.perf_counter() - started) * folds / sum(done)


def _once_each(seconds: Callable[[int], float]) -> Callable[[int], float]:
    known: dict[int, float] = {}
    return lambda width: known[width] if width in known else known.setdefault(width, seconds(width))


def _noise(main: Selection, width: int) -> np.ndarray:
    """Features that say nothing, so that a check shows no result before the plan is locked."""
    return np.random.default_rng(0).normal(size=(1, len(main.donors), width))


def _fitting(plan: Plan, inputs: Inputs, tried: Selection, widths: list[int]) -> float:
    main, folds = inputs.samples.main, len(inputs.samples.main.donors)
    baseline, training = Baseline(plan.baseline), all_but_one(tried.labels)
    one, five = (_seconds(partial(baseline.fold_features, tried, training[:n])) for n in (1, 5))
    a_fold = max(five - one, 0) / 4
    a_cell = 1.5 * max(one - a_fold, 0) / len(tried.positions)  # held-out cells are read again

    strata = [stratum.cells for stratum in inputs.samples.strata if stratum.cells]
    caps = [*{plan.cells, *plan.levels}, *[plan.cells] * len(plan.sampling_seeds)]
    in_main = _cells(main.cohort, plan.cells)
    repeats = len(inputs.samples.external) + sum(len(s.positions) for s in strata) / len(
        main.positions
    )
    cells = sum(_cells(main.cohort, cap) for cap in caps) + in_main * repeats

    @_once_each
    def classifier(width: int) -> float:
        fit = classifier_for(plan, PRIMARY), _noise(main, width), main.labels
        return _by_folds(partial(leave_pairs_out, *fit), folds)

    analysis = folds * a_fold + sum(map(classifier, widths))
    controls = len(inputs.controls.facts) * classifier(widths[0])
    shares = len(caps) + sum(len(one.donors) for one in strata) / folds
    return cells * a_cell + shares * analysis + controls


def _permuting(plan: Plan, main: Selection, width: int) -> float:
    if not (draws := plan.permutation.draws_for(len(main.donors))):
        return 0
    labellings = shuffled(main.labels, np.zeros(len(main.donors), int), min(draws, 1_000), 0)
    work = partial(null_aucs, null_classifier(plan), _noise(main, width), labellings)
    return _by_folds(work, len(main.donors)) * draws / len(labellings)
