name: format-1
cells: 20
cohorts:
  main:
    simulate:
      cases: 8
      controls: 7
      cells: 24
      genes: 600
      cell_types: 2
      effect: 2.0
      seed: 1
    donor: donor
    label: disease
    case: case
    control: control
    cell_type: cell_type
    covariates:
    - age
    exclude_donors:
    - hidden-73a04db376235529
  replication:
    role: external
    simulate:
      cases: 4
      controls: 5
      cells: 20
      genes: 600
      cell_types: 2
      effect: 2.0
      seed: 2
    donor: donor
    label: disease
    case: case
    control: control
models:
- ref: untrained:geneformer-toy
baseline:
  genes: 100
  components: 5
permutation:
  draws: 50
sampling_seeds:
- 1
bootstrap_draws: 200
hypotheses:
  H1:
    min_gain: 0.05
    analysis: registered
  H1c: {}
  H4:
    levels:
    - 10
    - 20
  H5: {}
pseudonyms: true
replicates: pd-fm-bench
