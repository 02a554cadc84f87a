"""Small simulated stand-ins for the four Parkinson's atlases, laid out as a mirror.

They have the real file names, columns, donor counts and traps, and no real cell or donor fact.
"""

import hashlib
import re

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from capsule.plans.loading import BUILTIN, load_plan
from tests.builders import small_atlas
from tests.formats import by_donor, market_files, soft_of, tar_of, write_files, write_tenx

CENSUS = "cellxgene-census-public-us-west-2.s3.us-west-2.amazonaws.com/cell-census/2025-11-08/h5ads"
GEO = "ftp.ncbi.nlm.nih.gov/geo"
FULLARD = "d3cb449b-c2b1-4b50-a7f1-21203535fe61"
PRECURSORS = "4dd1cd23-fc4d-4fd1-9709-602540f3ca6f"
REGIONS = ["prefrontal cortex", "primary motor cortex", "medial globus pallidus"]


def _planned(cohort):
    return [one.file for one in load_plan("pd-fm-bench").plan.cohorts[cohort].download.files]


def _cells(cases, controls, cells, seed, **settings):
    options = {"genes": 260, "depth": 600, "cell_types": 2, "effect": 1.5} | settings
    return small_atlas(cases=cases, controls=controls, cells=cells, seed=seed, **options)


def _as_tenx_names_them(cells):
    """Every library draws on the same barcodes."""
    cells.obs_names = [
        "".join("ACGT"[n >> s & 3] for s in range(0, 32, 2)) + "-1" for n in range(cells.n_obs)
    ]
    return cells


def _as_cellxgene(path, atlas, obs):
    """Log values in X, and the counts in raw, with 64-bit offsets."""
    age = atlas.obs["age"].astype(int)
    stages = (age.astype(str) + "-year-old stage").mask(age > 89, "80 year-old and over stage")
    atlas.obs = pd.DataFrame({**obs, "sex": atlas.obs["sex"], "development_stage": stages})
    atlas.var["feature_name"] = ["AGTR1", *(f"GENE{max(n, 5)}" for n in range(1, atlas.n_vars))]
    atlas.X = csr_matrix(atlas.X, dtype=np.float32)
    atlas.raw = atlas.copy()
    atlas.raw.X.indptr, atlas.raw.X.indices = (
        x.astype(np.int64) for x in (atlas.X.indptr, atlas.X.indices)
    )
    atlas.X = atlas.X.log1p()
    path.parent.mkdir(parents=True, exist_ok=True)
    atlas.write_h5ad(path, compression="gzip")


def _fullard(root):
    atlas = _cells(73, 24, 110, seed=1, batches=4, confounding=0.3, depth=100)
    obs, number = atlas.obs, pd.factorize(atlas.obs["donor"])[0]
    columns = {
        "donor_id": "PM-" + obs["donor"],
        "disease": obs["disease"].map({"case": "Parkinson disease", "control": "normal"}),
        "PMI": obs["pmi"].mask(number % 20 == 0),
        "RIN": 5 + number % 37 / 10,
        "Brain_bank": obs["batch"].str.replace("batch", "bank"),
        "tissue": np.array(REGIONS)[np.arange(len(obs)) % (2 + (number % 8 == 0))],
        "derived_class2": obs["cell_type"].map({"type 1": "Oligo", "type 2": "Astro"}),
    }
    _as_cellxgene(root / CENSUS / f"{FULLARD}.h5ad", atlas, columns)


def _kamath(root):
    atlas, files = _cells(10, 8, 7 * 55, seed=2, subtype=0.3), _planned("kamath")
    number = pd.factorize(atlas.obs["donor"])[0]
    cases = np.unique(number[atlas.obs["disease"] == "case"])
    atlas.obs["donor_id"] = (4560 + (number - cases[-1]) * 7).astype(str)
    atlas.obs["disease"] = np.where(np.isin(number, cases), "Parkinson disease", "normal")
    atlas.obs.loc[np.isin(number, cases[:4]), "disease"] = "Lewy body dementia"
    for index, name in enumerate(files):
        part = atlas[index :: len(files)].copy()
        columns = {key: part.obs[key] for key in ("donor_id", "disease")}
        neuron = (part.obs["cell_type"] == "type 1") & (index == 0)
        columns["cell_type"] = neuron.map({True: "dopaminergic neuron", False: "glial cell"})
        columns["author_cell_type"] = part.obs["subtype"].map(
            {"planted": "SOX6_AGTR1", "other": "SOX6_PART1"}
        )
        _as_cellxgene(root / CENSUS / name, part, columns | {"author_Donor_PMI": part.obs["pmi"]})


def _adams(root):
    """Peaks share the matrix, and the SOFT file's keys come in any letter case."""
    donors, samples = by_donor(_cells(15, 19, 110, seed=3)).values(), {}
    pools = {
        label: [d for d in donors if d.obs["disease"].iloc[0] == label]
        for label in ("case", "control")
    }
    for index, name in enumerate(name for name in _planned("adams") if name.endswith(".h5")):
        accession, donor, kind = re.match(r"(GSM\d+)_(([A-Z]+)\d+)_", name).groups()
        cells = pools["case" if kind == "P" else "control"].pop()
        age = cells.obs["age"].iloc[0] - 50 * (kind == "YC")
        facts = {"group": {"P": "PD", "C": "Aged", "YC": "Young"}[kind], "age": f"{age:.0f}"}
        facts |= {
            "sex": cells.obs["sex"].iloc[0],
            "pmi (hours)": cells.obs["pmi"].iloc[0],
            "rin": 7.1 + index % 9 / 10,
        }
        samples[accession] = donor, {key.title() if index % 2 else key: facts[key] for key in facts}
        path = root / GEO / f"samples/GSM5818nnn/{accession}/suppl/{name}"
        write_tenx(path, _as_tenx_names_them(cells), peaks=40 + index)
    soft = {"GSE193688_family.soft.gz": soft_of("GSE193688", samples)}
    write_files(root / GEO / "series/GSE193nnn/GSE193688/soft", soft)


def _wang(root):
    """An archive a library. Two donors have two, and many barcodes fail quality control."""
    members, samples, cases = {}, {}, 0
    for index, cells in enumerate(by_donor(_cells(23, 9, 160, seed=4, depth=6_000)).values()):
        counts, obs = cells.X.toarray(), cells.obs.iloc[0]
        counts[:: 1 if index == 5 else 4, 60:] *= (
            np.arange(160)[:: 1 if index == 5 else 4, None] % 8 == 1
        )
        cells.X = csr_matrix(counts)
        cases += obs["disease"] == "case"
        state = "Parkinson's Disease" + " Dementia" * (cases > 6)
        facts = {"disease state": state if obs["disease"] == "case" else "Unaffected Control"}
        facts |= {"brain bank donor id": f"HB{index:02d}", "age": f"{obs['age']:.0f}"}
        facts |= {"gender": obs["sex"].title(), "postmortem interval hours": obs["pmi"]}
        for library in [cells[:80], cells[80:]] if index < 2 else [cells]:
            accession, title = f"GSM{5602315 + len(samples)}", f"A{10 + len(samples)}"
            files = market_files(_as_tenx_names_them(library.copy()), "filtered_feature_bc_matrix/")
            members[f"{accession}_{title}.tar.gz"] = tar_of(files, "gz")
            samples[accession] = title, facts
    files = {
        "suppl/GSE184950_RAW.tar": tar_of(members),
        "soft/GSE184950_family.soft.gz": soft_of("GSE184950", samples),
    }
    write_files(root / GEO / "series/GSE184nnn/GSE184950", files)


def write_mirror(root):
    for write in (_fullard, _kamath, _adams, _wang):
        write(root)
    return root


def repinned(name, mirror, folder):
    """A copy of a built-in plan that differs only in having the replicas' sizes and hashes."""

    def pins(found):
        content = (mirror / found[1]).read_bytes()
        return f'{found[1]}", bytes: {len(content)}, md5: {hashlib.md5(content).hexdigest()}'

    text = (BUILTIN / f"{name}.yaml").read_text()
    text = re.sub(r'(?<=https://)(\S+)", bytes: \d+, md5: \w+', pins, text)
    (path := folder / f"{name}.yaml").write_text(text)
    return path
