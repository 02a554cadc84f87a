# Real Parkinson's data on a laptop: one cell type of a small cohort, from a 106 MB file.
name: pd-quick
title: "Oligodendrocyte precursors in Parkinson's midbrain"
cells: 50

hypotheses:
  H1: {min_auc: 0.75, min_gain: 0.05, alpha: 0.05}
  H4: {levels: [12, 25, 50], max_span: 0.05}

deviations:
  - >-
    This is a first look, not PD-FM-BENCH: one cell type, 50 nuclei a donor, and 14 donors, who can
    show only a very large gain.
  - The four Lewy body dementia donors are left out.
  - The untrained controls are left out, since they would double the time.

cohorts:
  kamath:
    path: kamath/4dd1cd23-fc4d-4fd1-9709-602540f3ca6f.h5ad
    download:
      into: kamath
      files:
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/4dd1cd23-fc4d-4fd1-9709-602540f3ca6f.h5ad
    donor: donor_id
    label: disease
    case: Parkinson disease
    control: normal
    covariates: [development_stage, sex, author_Donor_PMI]
    expect: {cases: 6, controls: 8}
    credit: "Kamath and colleagues (2022), doi:10.1038/s41593-022-01061-1; CC BY 4.0, from CZ CELLxGENE."

models:
  - ref: geneformer-v2-104m
  - {ref: scgpt-human, pooling: mean}

controls: [covariates, depth, pseudobulk, adjusted]
