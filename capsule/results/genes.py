"""The genes that draw most attention, from the sums in the evidence, and their tables."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csr_array

from capsule.choices import POOLED
from capsule.evidence.attention import Attention
from capsule.evidence.tables import Row, inert
from capsule.genes import ensembl_id
from capsule.plans.training import AttentionPlan
from capsule.results.transfer_records import GeneList, Genes, RankedGene
from capsule.stats.cell_metrics import donor_weights
from capsule.stats.gene_ranks import mean_attention, ranks_of, stability

STABILITY_DRAWS = 200
_Names = dict[int, tuple[str, str]]  # by token: a gene's name and symbol


def gene_results(attention: Sequence[Attention], plan: AttentionPlan, seed: int) -> Genes:
    names: _Names = {}  # cohorts may name one gene differently, and the first with a symbol decides
    for one in attention:
        for token, name, symbol in zip(one.tokens.tolist(), one.names, one.symbols, strict=True):
            if token not in names or (ensembl_id(names[token][1]) and not ensembl_id(symbol)):
                names[token] = names.get(token, (name,))[0], symbol or name
    lists, by_cohorts = [], {}
    for stratum in dict.fromkeys(one.stratum for one in attention):
        parts = [one for one in attention if one.stratum == stratum]
        each = [_ranked([part], part.cohort, names, plan, seed) for part in parts]
        lists += [_ranked(parts, None, names, plan, seed), *each]
        if each[1:]:
            by_cohorts[stratum] = _in_all(each)
    found = Genes(lists=lists, shared_by_strata=[], shared_by_cohorts=by_cohorts, vanishing=[])
    kept = {gene for one in found.stratified for gene in one.genes}
    pooled = found.pooled.genes if found.pooled and found.stratified else []
    shared = _in_all(found.stratified) if found.stratified[1:] else []
    vanishing = [gene for gene in pooled if gene not in kept]
    return found.model_copy(update={"shared_by_strata": shared, "vanishing": vanishing})


def _in_all(lists: Sequence[GeneList]) -> list[str]:
    everywhere = set(lists[0].genes).intersection(*(one.genes for one in lists))
    return [gene for gene in lists[0].genes if gene in everywhere]


def _ranked(
    parts: Sequence[Attention], cohort: str | None, names: _Names, plan: AttentionPlan, seed: int
) -> GeneList:
    tokens = np.unique(np.concatenate([part.tokens for part in parts]))
    labels = np.concatenate([part.labels for part in parts])
    expression, entries, first = np.zeros(len(tokens)), [], 0
    for part in parts:
        columns = np.searchsorted(tokens, part.tokens)
        expression[columns] += part.expression
        entries.append([part.entries[0] + first, columns[part.entries[1]]])
        first += len(part.labels)
    sums = np.concatenate([part.sums for part in parts], axis=1, dtype=float)
    where = tuple(np.concatenate(entries, axis=1))
    cells, after, before = (csr_array((row, where), (first, len(tokens))) for row in sums)
    holding, donors = cells.sum(axis=0), cells.sign().sum(axis=0)
    scores, earlier = (
        mean_attention(a.sum(axis=0), holding, plan.min_cells) for a in (after, before)
    )
    ranked = np.isfinite(scores)
    then, by_expression = ranks_of(earlier), ranks_of(np.where(ranked, expression, -np.inf))
    weights = donor_weights(labels, STABILITY_DRAWS, seed)[1:]
    steady = stability(after, cells, weights, plan.min_cells, plan.top)
    chosen = np.argsort(ranks_of(scores))[: min(plan.top, ranked.sum())]
    top = [
        RankedGene(
            rank=rank,
            gene=names[tokens[gene]][0],
            symbol=names[tokens[gene]][1],
            attention=scores[gene],
            cells=holding[gene],
            donors=donors[gene],
            stability=steady[gene],
            rank_before=then[gene],
            rank_by_expression=by_expression[gene],
        )
        for rank, gene in enumerate(chosen, 1)
    ]
    return GeneList(
        stratum=parts[0].stratum,
        cohort=cohort,
        cells=sum(part.cells for part in parts),
        donors=len(labels),
        ranked=ranked.sum(),
        top=top,
    )


def gene_tables(genes: Genes) -> dict[str, Iterator[Row]]:
    def shared(found: GeneList) -> list[str]:
        if found.cohort is not None:
            return genes.shared_by_cohorts.get(found.stratum, [])
        return [] if found.stratum == POOLED else genes.shared_by_strata

    return {
        "genes.csv": _rows([(one, one.genes) for one in genes.lists]),
        "genes-shared.csv": _rows([(one, shared(one)) for one in genes.lists]),
        "genes-vanishing.csv": _rows([(genes.pooled, genes.vanishing)] if genes.pooled else []),
    }


def _rows(lists: Sequence[tuple[GeneList, list[str]]]) -> Iterator[Row]:
    yield "stratum", "cohort", *RankedGene.model_fields
    for found, wanted in lists:
        for gene in (one for one in found.top if one.gene in wanted):
            values = found.stratum, found.cohort or "", *dict(gene).values()
            yield tuple(inert(v) if isinstance(v, str) else f"{v:.6g}" for v in values)
