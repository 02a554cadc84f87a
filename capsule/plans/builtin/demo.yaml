# Simulated cohorts and two small untrained models, through the same code as a real study.
name: demo
title: "A demonstration on simulated donors"
cells: 80

cohorts:
  simulated-discovery:
    # Cases sit two standard deviations from controls along one gene programme.
    simulate: {cases: 36, controls: 24, cells: 100, genes: 4000, effect: 2, subtype: 0.3, seed: 1}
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
  - {ref: "untrained:scgpt-toy", pooling: mean}

permutation: {draws: 100}  # fewer than usual, to keep the demonstration short

hypotheses:
  H1: {min_auc: 0.75, min_gain: 0.05, alpha: 0.05}
  # Three in ten cells of the first type are a subtype, which the first gene marks.
  H2: {keep: {cell_type: type 1}, marker: ENSG90000000000, column: subtype, subtype: planted}
  H3: {source: simulated-discovery, cells: 10, training: {rate: 1e-3, batch: 16}}  # a rate for toys
  H4: {levels: [20, 40, 80], max_span: 0.05}
  H5: {min_auc: 0.65, min_lower_bound: 0.5}
