# The published Parkinson's study, at 100 nuclei a donor.
name: pd-fm-bench
title: "PD-FM-BENCH, rerun at 100 nuclei a donor"
cells: 100

hypotheses:
  H1: {analysis: registered, min_auc: 0.75, min_gain: 0.05, alpha: 0.05}
  H1c:
  H2:
    cohort: kamath
    keep: {cell_type: [dopaminergic neuron, midbrain dopaminergic neuron]}
    cells: all
    marker: AGTR1
    column: author_cell_type
    subtype: SOX6_AGTR1
    resolution: 0.6
    min_ari: 0.4
  H3: {source: kamath, training: {epochs: 1, rate: 5e-5, batch: 32}, min_auc: 0.7, min_gain: 0.1}
  H4: {levels: [5000, 25000, 50000], max_span: 0.05, expect: not run}
  H4s: {levels: [25, 50, 100], max_span: 0.05}
  H5: {cohorts: [wang, adams], min_auc: 0.65, min_lower_bound: 0.5}

deviations:
  - The published study's results were known when this plan was written.
  - >-
    H1 is decided as registered, on pooled AUCs with DeLong's test, taken as two-sided. H1c repeats it
    with the calibrated estimator, and a gain is claimed only if both hold.
  - The null repeats the whole nested classifier. The published one fixed C at 1.
  - >-
    Adams is tested with its aged controls, since the young ones average 24 years against the cases'
    81. adams-young shows the young ones beside H5. The three donors whom its authors omit are left out.
  - Wang's cases include Parkinson's disease dementia, and its nuclei have the paper's 200 to 2,500 genes.
  - >-
    Fullard has no substantia nigra, so transfer also changes the region. H2 uses Kamath's
    dopaminergic nuclei, and its SOX6_AGTR1 label as the subtype.
  - >-
    Kamath's transfer is shown beside H5, without its Lewy body dementia donors; its libraries were partly sorted.
  - H3 was registered for Geneformer, and is judged for scGPT too. It leaves out Kamath's Lewy body dementia donors.
  - >-
    As in the published study, 100 nuclei a donor replace the registered 5,000 to 50,000. H4s tests
    25 to 100, and does not stand in for H4.

cohorts:
  fullard:
    path: fullard/d3cb449b-c2b1-4b50-a7f1-21203535fe61.h5ad
    download:
      into: fullard
      files:
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/d3cb449b-c2b1-4b50-a7f1-21203535fe61.h5ad
    donor: donor_id
    label: disease
    case: Parkinson disease
    control: normal
    cell_type: derived_class2
    region: tissue
    covariates: [development_stage, sex, PMI, RIN, Brain_bank]
    expect: {cases: 73, controls: 24}
    credit: "Fullard and colleagues (2024), doi:10.1038/s41597-024-04117-y; CC BY 4.0, from CZ CELLxGENE."

  wang:
    role: external
    path: wang/GSE184950_RAW.tar
    download:
      into: wang
      files:
        - https://ftp.ncbi.nlm.nih.gov/geo/series/GSE184nnn/GSE184950/suppl/GSE184950_RAW.tar
        - https://ftp.ncbi.nlm.nih.gov/geo/series/GSE184nnn/GSE184950/soft/GSE184950_family.soft.gz
    sheet: {path: wang/GSE184950_family.soft.gz, column: accession, matches: library}
    donor: brain bank donor id  # 34 libraries are 32 donors
    label: disease state
    case: [Parkinson's Disease, Parkinson's Disease Dementia]
    control: Unaffected Control
    sample: accession
    covariates: [age, gender, postmortem interval hours]
    quality: {min_genes: 200, max_genes: 2500}  # the paper's; the deposit has every nucleus
    expect: {cases: 23, controls: 9}
    credit: "Wang and colleagues (2024); GEO series GSE184950."

  adams:
    role: external
    path: adams/GSM*.h5
    download: &adams
      into: adams
      files:
        - https://ftp.ncbi.nlm.nih.gov/geo/series/GSE193nnn/GSE193688/soft/GSE193688_family.soft.gz
        # Sizes and hashes are as a project that used these files recorded them, not GEO's own.
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818649/suppl/GSM5818649_C16007_filtered_feature_bc_matrix.h5", bytes: 48196042, md5: b69db18201bba2f5a862aadbacb7eb5d}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818650/suppl/GSM5818650_C4176_filtered_feature_bc_matrix.h5", bytes: 32074359, md5: fa86e0e2f9c04900120bc4591dc0d225}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818651/suppl/GSM5818651_C4322_filtered_feature_bc_matrix.h5", bytes: 50160013, md5: fa02b8691e18c9ffb0fa81d23f2520f1}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818652/suppl/GSM5818652_C4361_filtered_feature_bc_matrix.h5", bytes: 46226600, md5: 6b9eaddab08ea45ab139d8136601ac46}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818653/suppl/GSM5818653_C4634_filtered_feature_bc_matrix.h5", bytes: 19490758, md5: 957da0c3d5e31fd22f845b5c86937c22}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818654/suppl/GSM5818654_C4660_filtered_feature_bc_matrix.h5", bytes: 34952027, md5: 0e16014e6abdea273f04113b0d768757}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818655/suppl/GSM5818655_C4691_filtered_feature_bc_matrix.h5", bytes: 40639524, md5: d63ce8c3d1844645cc3b99bd0cf721be}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818656/suppl/GSM5818656_C4814_filtered_feature_bc_matrix.h5", bytes: 36091148, md5: 7afdb0f4b69a371b4b1c0f430083b5e2}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818657/suppl/GSM5818657_C5410_filtered_feature_bc_matrix.h5", bytes: 57320716, md5: a213fdeedaafcbec9b1e8a7d1a17ce77}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818658/suppl/GSM5818658_P02284_filtered_feature_bc_matrix.h5", bytes: 35477363, md5: 3ca4eba21d0333e3e6888996e6a4243c}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818659/suppl/GSM5818659_P4205_filtered_feature_bc_matrix.h5", bytes: 35909348, md5: 67a932f8c065bd803cdfda0bce9f7600}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818660/suppl/GSM5818660_P4560_filtered_feature_bc_matrix.h5", bytes: 46820618, md5: 2a21e7ab3906b030f89675c7bf6147fc}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818661/suppl/GSM5818661_P4653_filtered_feature_bc_matrix.h5", bytes: 53761490, md5: abcf9f240f705a1f72ab2aea522e00db}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818662/suppl/GSM5818662_P4772_filtered_feature_bc_matrix.h5", bytes: 55224334, md5: c73b835a0c2eed0efd7560e3fb796bda}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818663/suppl/GSM5818663_P4884_filtered_feature_bc_matrix.h5", bytes: 51906299, md5: 36fce8cfe6cf7757940fd90ae8a8d64d}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818664/suppl/GSM5818664_P4919_filtered_feature_bc_matrix.h5", bytes: 32536611, md5: 62c567a38c143c45924de74588b74360}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818665/suppl/GSM5818665_P5318_filtered_feature_bc_matrix.h5", bytes: 46203629, md5: 4b360f4d01b4e83cc51cf85ead38c3ea}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818666/suppl/GSM5818666_P5331_filtered_feature_bc_matrix.h5", bytes: 31086325, md5: a1581f7bfccbd9742b3e94587220ee35}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818667/suppl/GSM5818667_P5626_filtered_feature_bc_matrix.h5", bytes: 37328106, md5: e74e8af22ebb457424dca92edc28c1e6}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818668/suppl/GSM5818668_P5662_filtered_feature_bc_matrix.h5", bytes: 52476002, md5: 93185b401890a01ee481c3040787d4f6}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818669/suppl/GSM5818669_P6259_filtered_feature_bc_matrix.h5", bytes: 26658173, md5: f482afc2f4c15f50f2455a67dfa1feef}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818670/suppl/GSM5818670_P6320_filtered_feature_bc_matrix.h5", bytes: 29749998, md5: 2faa4978df21773e062940bec45f2710}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818671/suppl/GSM5818671_P6323_filtered_feature_bc_matrix.h5", bytes: 37309034, md5: efeb059c3a4693428ce5065bbe0d691e}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818672/suppl/GSM5818672_P6326_filtered_feature_bc_matrix.h5", bytes: 24596747, md5: 4e134674dbb06360a060d3ceba91a41f}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818673/suppl/GSM5818673_YC4345_filtered_feature_bc_matrix.h5", bytes: 42024533, md5: 7d1cc597b7502a4435e43d35576c0d78}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818674/suppl/GSM5818674_YC5276_filtered_feature_bc_matrix.h5", bytes: 50253792, md5: 306df62f06750c70757880f092eb8d2d}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818675/suppl/GSM5818675_YC5346_filtered_feature_bc_matrix.h5", bytes: 44772593, md5: adb13dff85eedde8406c1b918a169939}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818676/suppl/GSM5818676_YC5442_filtered_feature_bc_matrix.h5", bytes: 33211417, md5: a1300b66cc4314f605fd631217d4e791}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818677/suppl/GSM5818677_YC5626_filtered_feature_bc_matrix.h5", bytes: 52424906, md5: 3147c7a470e27b04fed8b6740468bd12}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818678/suppl/GSM5818678_YC5751_filtered_feature_bc_matrix.h5", bytes: 59034230, md5: 216821e7b9a2e94fece2afca76097f9c}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818679/suppl/GSM5818679_YC5813_filtered_feature_bc_matrix.h5", bytes: 39498204, md5: 6c78fc9fb1792ec7ea3f21fa10f0e1f4}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818680/suppl/GSM5818680_YC5928_filtered_feature_bc_matrix.h5", bytes: 43105959, md5: c2bebaa5255fbbfe5b85f51619393976}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818681/suppl/GSM5818681_YC6235_filtered_feature_bc_matrix.h5", bytes: 52704827, md5: a6536c464ac426ab63161ae25ffb6a70}
        - {url: "https://ftp.ncbi.nlm.nih.gov/geo/samples/GSM5818nnn/GSM5818682/suppl/GSM5818682_YC914_filtered_feature_bc_matrix.h5", bytes: 57219418, md5: 66df9bc8446636073a520ecc51800b68}
    sheet: &adams-sheet {path: adams/GSE193688_family.soft.gz, column: accession, matches: library}
    donor: title
    label: group
    case: PD
    control: Aged
    covariates: [age, sex, pmi (hours), rin]
    exclude_donors: &omitted [C4634, P6320, YC5442]  # as its authors did
    expect: {cases: 14, controls: 8}
    credit: &adams-credit "Adams and colleagues (2024), doi:10.1038/s43587-024-00583-6; GEO series GSE193688."

  adams-young:
    role: external
    path: adams/GSM*.h5
    download: *adams
    sheet: *adams-sheet
    donor: title
    label: group
    case: PD
    control: Young
    covariates: [age]
    exclude_donors: *omitted
    expect: {cases: 14, controls: 9}
    credit: *adams-credit

  kamath:
    role: external
    path: kamath/*.h5ad
    download:
      into: kamath
      files:  # not the collection's two sorted files, which repeat these cells
        # dopaminergic
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/2856d06c-0ff9-4e01-bfc9-202b74d0b60f.h5ad
        # other neurons
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/251b1a7e-d050-4486-8d50-4c2619eb0f46.h5ad
        # astrocytes
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/07760522-707a-4a1c-8891-dbd1226d6b27.h5ad
        # microglia
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/f8d8b443-bca6-4c3c-9042-669dfb7f8030.h5ad
        # oligodendrocytes
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/5829c7ba-697f-418e-8b98-d605b192dc48.h5ad
        # oligodendrocyte precursors
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/4dd1cd23-fc4d-4fd1-9709-602540f3ca6f.h5ad
        # endothelial
        - https://cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads/f5be4b96-f5a3-4c3d-84ac-6f69daf744d5.h5ad
    donor: donor_id
    label: disease
    case: Parkinson disease
    control: normal
    covariates: [development_stage, sex, author_Donor_PMI]
    expect: {cases: 6, controls: 8}
    credit: "Kamath and colleagues (2022), doi:10.1038/s41593-022-01061-1; CC BY 4.0, from CZ CELLxGENE."

overlaps:
  - {adams: P4560, adams-young: P4560, kamath: "4560"}  # possibly one person

models:
  - ref: geneformer-v2-104m
  - {ref: scgpt-human, pooling: mean}
