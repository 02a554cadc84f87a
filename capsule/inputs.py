"""Opening all that a study needs, so that every fault in it shows before the slow work."""

from collections.abc import Mapping
from dataclasses import dataclass

from capsule.analyses.controls import Controls, choose_controls
from capsule.analyses.cross_disease import CrossDisease
from capsule.analyses.fine_tuning import FineTuning, plan_fine_tuning
from capsule.analyses.null import shuffling_groups
from capsule.arrays import Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.covariates import Covariate, read_covariate
from capsule.cohorts.description import describe
from capsule.cohorts.groups import split_into_groups
from capsule.cohorts.opening import open_cohorts
from capsule.cohorts.samples import Samples, draw_samples
from capsule.cohorts.selection import Selection, at_cap
from capsule.cohorts.strata import split_into_strata
from capsule.cohorts.subtype import SubtypeSample, Untestable, subtype_cohort, subtype_sample
from capsule.errors import Problems
from capsule.evidence.facts import Facts
from capsule.evidence.manifest import InputRecord, record_input
from capsule.features.baseline import shared_columns
from capsule.features.cell_means import CellMeans
from capsule.features.foundation import ModelArm, ModelOpener
from capsule.features.supplied import SuppliedArm
from capsule.places import Places
from capsule.plans.fields import Cap
from capsule.plans.training import TransferPlan
from capsule.tasks import HERE, Pool


@dataclass(frozen=True)
class TransferInputs:
    study: CrossDisease | None  # None without the model
    source: Selection
    facts: Facts
    records: dict[str, InputRecord]


@dataclass(frozen=True)
class Inputs:
    samples: Samples
    arms: list[CellMeans]  # the plan's models, in its order; the supplied ones are summarised
    twins: list[ModelArm]  # the untrained controls that are not among the plan's own models
    controls: Controls
    subtypes: SubtypeSample | None
    fine_tuning: FineTuning | None
    shuffling_groups: Ints
    facts: Facts
    records: dict[str, InputRecord]


class Opening:
    """Goes as far as it can with each input, and keeps what stopped it in `problems`.

    `failed_…` say why each could not be fetched. For a trial, `most` limits every
    cap but H2's, and no further seed is sampled.
    """

    def __init__(
        self,
        places: Places,
        failed_cohorts: Mapping[str, str],
        failed_models: Mapping[str, str],
        *,
        device: str,
        pool: Pool = HERE,
        most: Cap = "all",
    ) -> None:
        self.places, self.plan, self.problems = places, places.plan, Problems()
        self._seeds = self.plan.sampling_seeds if most == "all" else []
        self.cohorts = open_cohorts(places, self.problems, failed_cohorts, most)
        if not self.plan.transfer:
            self._check_genes()
        self._opener = ModelOpener(self.plan.seed, places.for_models, device, pool, failed_models)
        self.arms: list[CellMeans] = []
        for entry in self.plan.models:
            with self.problems.noted():
                if entry.supplied:
                    self.arms.append(SuppliedArm(entry, places.for_models))
                elif arm := self._opener.open(entry, self.cohorts.counts):
                    self.arms.append(arm)
        self.models = [arm for arm in self.arms if isinstance(arm, ModelArm)]
        self.absent_models = self._opener.absent
        self.main: dict[str, Selection] = {}
        self._hashes: dict[str, str] = {}
        self._covariates: dict[str, list[Covariate]] = {}
        for cohort in self.cohorts.sampled.values():
            with self.problems.noted():
                self._hashes[cohort.name] = self._screen(cohort)
                self.main[cohort.name] = at_cap(cohort, cohort.main_cap)
                self._read_columns(self.main[cohort.name])
                for arm in self.models:
                    arm.check_unseen(cohort)
        self.subtypes: SubtypeSample | None = None
        self.untestable: str | None = None  # why H2 is
        with self.problems.noted():
            self._choose_subtypes()

    def _choose_subtypes(self) -> None:
        if (rule := self.plan.hypotheses.h2) and (main := self.main.get(self.plan.clustered)):
            try:
                cohort = subtype_cohort(main.cohort, rule, self.plan.seed)
                self.subtypes = subtype_sample(cohort, rule, self._screen(cohort))
            except Untestable as why:
                self.untestable = str(why)

    def _check_genes(self) -> None:
        counts, primary = self.cohorts.counts, self.plan.primary
        for name in (name for name in self.plan.external if {primary, name} <= counts.keys()):
            with self.problems.noted():
                shared_columns(primary, counts[primary].genes, name, counts[name].genes)

    def _screen(self, cohort: Cohort) -> str:
        return cohort.screen({arm.name: arm.embedders[cohort.name].known for arm in self.models})

    def _read_columns(self, main: Selection) -> None:
        cohort, cells = main.cohort, main.cells
        found = self._covariates[cohort.name] = []
        for name in cohort.plan.covariates:
            with self.problems.noted():
                found.append(read_covariate(cohort.source, name, cells))
        if cohort.name == self.plan.primary and not self.plan.transfer:
            with self.problems.noted():
                self.strata = list(split_into_strata(main, self.plan.strata))
            with self.problems.noted():
                self._groups = shuffling_groups(main, self.plan.permutation)

    def summarise_supplied(self, groups: list[list[Selection]]) -> None:
        """Quick, and the only way to learn that a cell has no embedding."""
        for arm in (arm for arm in self.arms if isinstance(arm, SuppliedArm)):
            for selections in groups:
                with self.problems.noted():
                    arm.summarise(selections)

    def inputs(self) -> Inputs | TransferInputs:
        """Raises every problem at once."""
        return self._for_transfer(self.plan.transfer) if self.plan.transfer else self._to_compare()

    def _for_transfer(self, section: TransferPlan) -> TransferInputs:
        self.problems += [
            f"{arm.name} cannot serve a plan with 'transfer', which reads attention from <cls>. "
            "Name Geneformer V2 or scGPT, with the pooling 'cls' and the layer 'last'."
            for arm in self.models
            if (arm.handle.about.pooling, arm.handle.about.layer) != ("cls", "last")
        ]
        self.problems.raise_any()
        groups = list(split_into_groups(self.main, section, self.plan.seed))
        study = (CrossDisease(self.plan, section, groups, arm.handle) for arm in self.models)
        facts = self._facts().model_copy(update={"groups": [group.facts for group in groups]})
        return TransferInputs(
            next(study, None), self.main[self.plan.primary], facts, self._records()
        )

    def _to_compare(self) -> Inputs:
        if self.problems:
            self.summarise_supplied([[cells] for cells in self.main.values()])
        self.problems.raise_any()
        plan = self.plan
        primary, *external = self.main.values()
        resampled = {seed: self._resampled(primary.cohort, seed) for seed in self._seeds}
        samples = draw_samples(plan, primary, self.strata, resampled, external)
        clustered = [[self.subtypes.cells]] if self.subtypes else []
        self.summarise_supplied([*samples.by_cohort(), *clustered])
        self.problems.raise_any()
        twins = self._twins()
        controls = choose_controls(plan, self._covariates[plan.primary], self.arms, twins)
        drawn = {
            "controls": controls.facts,
            "strata": [stratum.facts for stratum in samples.strata],
            "resampled_cells": {
                seed: dict(zip(cells.donors, cells.cells_a_donor.tolist(), strict=True))
                for seed, cells in samples.resampled.items()
            },
        }
        rule, handles = plan.hypotheses.h3, [arm.handle for arm in self.models]
        return Inputs(
            samples=samples,
            arms=self.arms,
            twins=twins,
            controls=controls,
            subtypes=self.subtypes,
            fine_tuning=plan_fine_tuning(plan, rule, self.main, handles) if rule else None,
            shuffling_groups=self._groups,
            facts=self._facts().model_copy(update=drawn),
            records=self._records(),
        )

    def _facts(self) -> Facts:
        return Facts(
            cohorts={
                name: describe(cohort, self._covariates[name], self.places.own.get(name))
                for name, cohort in self.cohorts.sampled.items()
            },
            models={arm.name: arm.facts() for arm in self.arms},
            controls={},
            strata=[],
            resampled_cells={},
            absent_cohorts=self.cohorts.absent,
            absent_models=self.absent_models,
            subtypes_untestable=self.untestable,
        )

    def _records(self) -> dict[str, InputRecord]:
        return {
            name: record_input(self._hashes[name], cohort.source.paths, self.cohorts.hashes[name])
            for name, cohort in self.cohorts.sampled.items()
        }

    def _resampled(self, first: Cohort, seed: int) -> Cohort:
        same = first.name, first.plan, first.labelled, first.counts, [first.main_cap]
        cohort = Cohort(*same, seed, sharing=len(self._seeds))
        self._screen(cohort)
        return cohort

    def _twins(self) -> list[ModelArm]:
        counts = {self.plan.primary: self.cohorts.counts[self.plan.primary]}
        wanted = (self.plan.twin_of(arm.plan) for arm in self.models)
        unlisted = [twin for twin in wanted if twin and twin not in self.plan.models]
        return [arm for twin in unlisted if (arm := self._opener.open(twin, counts))]
