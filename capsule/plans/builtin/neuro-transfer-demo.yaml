# The cross-disease study on simulated donors and a small untrained model, through the same code.
name: neuro-transfer-demo
title: "A demonstration of cross-disease transfer on simulated donors"
cells: all
hypotheses:
  T1: {fraction: 0.1, min_f1: 0.9}
  T2: {gene: ENSG90000000001}  # the marker of the cell type that the source's cases have more of
  T3:
  T4: {fraction: 0.1}
transfer:
  fractions: [0.1, 0.4]
  # A model that was never pretrained needs a far higher rate.
  source: {epochs: 3, rate: 1e-3}
  few_shot: {epochs: 2, rate: 5e-4, batch: 8}
  attention: {cells: 100, top: 10}
cohorts:
  first-disease:
    # Cases have one gene programme raised, and more of the first cell type.
    simulate:
      {cases: 20, controls: 20, cells: 30, genes: 300, depth: 200, cell_types: 2, type_spread: 0.4,
       effect: 5, enriched: 0.7, batches: 1, seed: 1}
    donor: donor
    label: disease
    case: case
    control: control
    cell_type: cell_type
    dataset: batch
  same-programme:
    role: external
    simulate:
      {cases: 20, controls: 20, cells: 24, genes: 300, depth: 200, cell_types: 2, type_spread: 0.4,
       effect: 5, enriched: 0.7, seed: 2}
    donor: donor
    label: disease
    case: case
    control: control
    cell_type: cell_type
    dataset: batch
  no-effect:
    # The labels mean nothing here, and the donors differ widely. A split by cell can learn them.
    role: external
    simulate:
      {cases: 10, controls: 10, cells: 100, genes: 300, depth: 200, cell_types: 2, type_spread: 0.4,
       donor_spread: 1.5, batches: 1, seed: 3}
    donor: donor
    label: disease
    case: case
    control: control
    cell_type: cell_type
    dataset: batch
models:
  - ref: untrained:geneformer-toy
