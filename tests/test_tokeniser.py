import json

import anndata
import numpy as np
import pytest
from scipy.sparse import csr_array

from capsule.models.geneformer.checkpoint import simulated_vocabulary
from capsule.models.geneformer.dictionaries import find_vocabulary
from capsule.models.geneformer.tokeniser import RankTokeniser
from tests.builders import SIZES
from tests.oracles.geneformer import tokenise_each


def test_matches_a_cell_at_a_time(atlas, checkpoint):
    vocabulary, genes = find_vocabulary(checkpoint, SIZES.vocabulary), list(atlas.var_names)
    counts = csr_array(atlas.X)
    found = RankTokeniser(vocabulary, 96, genes)(counts)
    assert {len(cell) == 96 for cell in found} == {True, False}
    assert list(map(list, found)) == list(map(list, tokenise_each(counts, genes, vocabulary, 96)))


def test_ties_zeros_repeats_and_empty_cells():
    vocabulary = simulated_vocabulary(8)
    a, b, c, d = vocabulary.medians
    tokeniser = RankTokeniser(vocabulary, 16, [c, b, a.lower(), d, d, "unknown"])
    counts = csr_array(np.array([[2, 9, 2, 1, 2, 50], [0, 0, 0, 0, 0, 3]], np.float32))
    counts.data[1] = 0  # a stored zero
    assert list(map(list, tokeniser(counts))) == [[2, 7, 4, 6, 3], []]


def tokenise_file(path, folder, size, context):
    cells = anndata.read_h5ad(path)
    tokeniser = RankTokeniser(find_vocabulary(folder, size), context, list(cells.var["ensembl_id"]))
    return tokeniser(csr_array(cells.X))


@pytest.mark.parametrize(
    ("cells", "folder", "expected"),
    [
        ("cells.h5ad", "golden/geneformer/Geneformer-V2-104M", "geneformer_v2"),
        ("cells_v1.h5ad", "golden/geneformer/Geneformer-V1-10M", "geneformer_v1"),
        ("real_vocab/cells.h5ad", "models/geneformer/Geneformer-V2-104M", "real_vocab_v2"),
    ],
)
def test_matches_the_authors(reference, cells, folder, expected):
    config = json.loads((reference / folder / "config.json").read_text())
    sizes = config["vocab_size"], config["max_position_embeddings"]
    found = tokenise_file(reference / "golden" / cells, reference / folder, *sizes)
    golden = np.load(reference / f"golden/expected/{expected}.npz")
    assert [len(cell) for cell in found] == list(golden["length"])
    for row, cell in enumerate(found):
        if not golden["has_ties"][row]:
            np.testing.assert_array_equal(cell, golden["input_ids"][row, : len(cell)])
            continue
        scores = golden["ranked_scores"][row]
        score_of = dict(zip(golden["ranked_tokens"][row], scores, strict=True))
        assert (cell[0], cell[-1], len(set(cell))) == (2, 3, len(cell))
        np.testing.assert_allclose([score_of[t] for t in cell[1:-1]], scores[: len(cell) - 2], 1e-6)


def edge_case(reference, name):
    """Pairs of our tokens and the authors', for cells without ties."""
    folder = reference / "golden/geneformer/Geneformer-V2-104M"
    found = tokenise_file(reference / f"golden/edge/{name}.h5ad", folder, 604, 256)
    golden = json.loads((reference / "golden/expected/geneformer_edge.json").read_text())[name]
    rows = zip(golden["row"], golden["input_ids"], golden["has_ties"], strict=True)
    pairs = [(list(found[row]), theirs) for row, theirs, tied in rows if not tied]
    assert pairs
    return pairs


@pytest.mark.parametrize("name", ["symbols_dense_int", "empty_and_filtered"])
def test_edge_cases_match_the_authors(reference, name):
    assert all(ours == theirs for ours, theirs in edge_case(reference, name))


def test_the_authors_quirks_are_fixed(reference):
    pairs = edge_case(reference, "exact_duplicates_only")
    assert any(len(set(theirs)) < len(theirs) for _, theirs in pairs)
    assert all(len(set(ours)) == len(ours) for ours, _ in pairs)
    pairs = edge_case(reference, "stored_zero")
    assert any(len(ours) < len(theirs) for ours, theirs in pairs)
    assert all(ours[:-1] == theirs[: len(ours) - 1] for ours, theirs in pairs)


def test_v1_reads_symbols(reference):
    root = reference / "models/geneformer"
    tokeniser = RankTokeniser(
        find_vocabulary(root, 25_426), 2048, ["SNCA", "ENSG00000145335", "ENSA"]
    )
    assert tokeniser.column_tokens[0] == tokeniser.column_tokens[1]
    assert tokeniser.known.all()
