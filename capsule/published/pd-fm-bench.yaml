# Quoted from the report parkinson-foundation-embedding-r4 in dummyindex/OmiCairn-showcase, and its
# adjudication. It published no code and no per-donor results, so none of this can be recomputed.
plan:
  name: pd-fm-bench
  cohorts:
    fullard: {path: unpublished, donor: donor, label: disease, case: PD, control: control}
    wang: &external
      {role: external, path: unpublished, donor: donor, label: disease, case: PD, control: control}
    adams: *external
    kamath: *external
  models: [{ref: geneformer-v2-104m}]
  hypotheses:  # `expect` is the adjudicated outcome
    H1: {expect: not supported}
    H2: {marker: AGTR1, column: subtype, subtype: AGTR1-positive, expect: not testable}
    H3: {source: kamath, expect: not testable}
    H4: {levels: [5000, 25000, 50000], expect: not run}
    # Never adjudicated. The value at 50 nuclei is not given, and lies between these two.
    H4s: {levels: [25, 100], expect: supported}
    H5: {cohorts: [wang, adams], expect: inconclusive}

primary:
  cases: 73
  controls: 24
  arms:
    baseline: {auc: 0.749, ci95: [0.640, 0.859], brier: 0.163}
    geneformer-v2-104m: {auc: 0.775, ci95: [0.680, 0.870], brier: 0.164}
  gains:
    geneformer-v2-104m: {delta: 0.026, ci95: [-0.066, 0.118], bootstrap_p_greater: 0.290}
null_percentile95: 0.626
levels:
  - {cap: 25, cases: 73, controls: 24, gains: {geneformer-v2-104m: {delta: -0.018, ci95: [-0.103, 0.072]}}}
  - {cap: 100, cases: 73, controls: 24, gains: {geneformer-v2-104m: {delta: 0.026, ci95: [-0.065, 0.120]}}}
transfer:
  adams:
    cases: 4
    controls: 9
    arms:
      baseline: {auc: 0.944, ci95: [0.819, 1.000]}
      geneformer-v2-104m: {auc: 0.694, ci95: [0.324, 1.000]}
subtypes: {untestable: Fullard has no dopaminergic nuclei of the substantia nigra.}
absent_cohorts: [kamath, wang]

elsewhere:
  - {disease: "Parkinson's", source: PD-FM-BENCH, donors: 97, delta: 0.026, ci95: [-0.066, 0.118]}
  # As that report quotes them, to one figure; not confirmed in the papers that it cites.
  - {disease: AML, source: Boiarsky 2024, donors: 451, delta: -0.01}
  - {disease: COVID-19, source: Kedzierska 2025, donors: 183, delta: -0.02}

warnings:
  - Every value here is quoted from PD-FM-BENCH. None was computed by capsule.
  - scGPT was planned and never run, so only Geneformer is judged.

remarks:
  - >-
    H1: the gain is about half of the threshold. No DeLong p was published; the one-sided bootstrap p
    is 0.290. The interval reaches +0.118, so a useful gain is not ruled out either.
  - >-
    H4 is weaker than that report claims. It declares H4 stable from 25 to 100 nuclei a donor, but
    registered 5,000 to 50,000. That span is H4s, which never stands in for H4; within it the
    difference changes sign, and each interval is about four times as wide as the span.
  - >-
    H5 is weaker than that report claims. It says that Adams met the threshold, from the AUC alone.
    The rule also asks for a lower bound of 0.50, where Adams has 0.324, and for Wang, which was
    never evaluated. Its 13 donors are an unexplained subset of 34, and the baseline reached 0.944.
