"""The baseline and the nested classifier in plain scanpy and scikit-learn, a fold at a time."""

import numpy as np
import scanpy
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight


def log_cpm(adata, dtype=np.float64):
    adata = adata.copy()
    adata.X = adata.X.astype(dtype)
    scanpy.pp.normalize_total(adata, target_sum=1e6)
    scanpy.pp.log1p(adata)
    return adata


def fold_features(logged, donor_of, training, genes=2000, components=50, solver="full"):
    """(donors, components), fitted on the cells of the donors that `training` marks."""
    fitted = training[donor_of]
    table = scanpy.pp.highly_variable_genes(logged[fitted], n_top_genes=genes, inplace=False)
    cells = logged.X[:, table["highly_variable"].to_numpy()].toarray()
    scores = PCA(components, svd_solver=solver).fit(cells[fitted]).transform(cells)
    return np.array([scores[donor_of == donor].mean(0) for donor in range(len(training))])


def nested_scores(
    train, labels, test, grid, *, balanced=True, standardise=True, folds=5, tol=1e-10
):
    """The chosen C and the test rows' log-odds, with seed 42."""
    weighting = "balanced" if balanced else None
    if standardise:
        scaler = StandardScaler().fit(train)
        train, test = scaler.transform(train), scaler.transform(test)

    def model(c):
        solver = "newton-cholesky" if tol < 1e-6 else "lbfgs"
        return LogisticRegression(C=c, class_weight=weighting, solver=solver, tol=tol, max_iter=500)

    def loss(c):
        split = StratifiedKFold(folds, shuffle=True, random_state=42)
        held_out = cross_val_predict(model(c), train, labels, cv=split, method="predict_proba")
        return log_loss(labels, held_out, sample_weight=compute_sample_weight(weighting, labels))

    c = min(sorted(grid), key=loss) if len(grid) > 1 else grid[0]
    return c, model(c).fit(train, labels).decision_function(test)


def leave_pair_out(features, labels, grid):
    """The pair matrix, and the AUC without each donor. `features` is (folds, donors, features)."""
    donors = len(labels)
    distance = np.zeros((donors, donors))  # of the row's donor, fitted without the column's
    for i, values in enumerate(np.broadcast_to(features, (donors, *features.shape[1:]))):
        rest = np.arange(donors) != i
        c, _ = nested_scores(values[rest], labels[rest], values[[i]], grid)
        scaled = StandardScaler().fit(values[rest]).transform(values)
        model = LogisticRegression(
            C=c, class_weight="balanced", solver="newton-cholesky", tol=1e-10
        )
        for j in np.flatnonzero(rest):
            used = rest & (np.arange(donors) != j)
            model.fit(scaled[used], labels[used])
            along = model.decision_function(scaled) / np.linalg.norm(model.coef_)
            midway = (along[used & labels].mean() + along[used & ~labels].mean()) / 2
            distance[i, j] = along[i] - midway
    cases, controls = np.flatnonzero(labels), np.flatnonzero(~labels)
    pairs = np.array([[distance[i, j] > distance[j, i] for j in controls] for i in cases], float)
    without = [
        roc_auc_score(np.delete(labels, j), np.delete(distance[:, j], j)) for j in range(donors)
    ]
    return pairs, np.array(without)
