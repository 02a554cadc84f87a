# Simulated cohorts and a small untrained model, through the same code as a real study.
name: demo
title: "A demonstration on simulated donors"
cells: 100

cohorts:
  simulated-discovery:
    # Cases sit two standard deviations from controls along one gene programme.
    simulate: {cases: 36, controls: 24, cells: 120, genes: 4000, effect: 2, seed: 1}
    donor: donor
    label: disease
    case: case
    control: control
    cell_type: cell_type
    covariates: [age, sex, pmi, batch]
  simulated-replication:
    role: external
    simulate: {cases: 14, controls: 12, genes: 4000, effect: 2, seed: 2}
    donor: donor
    label: disease
    case: case
    control: control
  simulated-no-effect:
    # The labels mean nothing here, so H5 should fail.
    role: external
    simulate: {cases: 12, controls: 12, genes: 4000, effect: 0, seed: 3}
    donor: donor
    label: disease
    case: case
    control: control

models:
  - ref: untrained:geneformer-toy

permutation: {draws: 200}

hypotheses:
  H1: {min_auc: 0.75, min_gain: 0.05, alpha: 0.05}
  H4: {levels: [25, 50, 100], max_span: 0.05}
  H5: {min_auc: 0.65, min_lower_bound: 0.5}
