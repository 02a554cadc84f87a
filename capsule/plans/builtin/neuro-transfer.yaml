# Does Geneformer, fine-tuned on Alzheimer's, transfer to Parkinson's and ALS within a cell type?
name: neuro-transfer
title: "Cross-disease transfer, with donors held out"
cells: all  # of those that 'census' takes
hypotheses:
  T1: {fraction: 0.1, min_f1: 0.9}
  T2: {gene: EMX2}
  T3:
  T4: {fraction: 0.1}
transfer:
  strata:
    oligodendrocytes: oligodendrocyte
    glutamatergic neurons: glutamatergic neuron
    GABAergic neurons: GABAergic neuron
    astrocytes: astrocyte
  fractions: [0.1, 0.25, 0.5, 1]
  source: {epochs: 3, rate: 2e-5, batch: 16}
  few_shot: {epochs: 2, rate: 2e-5, batch: 16}
  attention: {cells: 100, top: 50}
deviations:
  - The published study's results were known when this plan was written. T4 is not one of its claims.
  - Donors are split, where that study split cells. Its split is repeated only as a comparison.
  - Controls are matched by dataset, and no donor serves two diseases.
  - Each donor gives equally many nuclei, in runs of neighbours, where that study drew nuclei at random.
  - Cells are tokenised as Geneformer's authors do, and the rate warms up over a tenth of the steps.
cohorts:
  alzheimers:
    census: &brain {version: 2025-11-08, where: {tissue_general: brain, suspension_type: nucleus}, cells: 20000}
    donor: donor_id
    label: disease
    case: Alzheimer disease
    control: normal
    cell_type: cell_type
    dataset: dataset_id
  parkinsons:
    role: external
    census: *brain
    donor: donor_id
    label: disease
    case: Parkinson disease
    control: normal
    cell_type: cell_type
    dataset: dataset_id
  als:
    role: external
    census: *brain
    donor: donor_id
    label: disease
    case: amyotrophic lateral sclerosis
    control: normal
    cell_type: cell_type
    dataset: dataset_id
models:
  - ref: geneformer-v2-104m
