"""Which genes does `<cls>` attend to, after fine-tuning and before?"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from capsule.cohorts.selection import Cells
from capsule.evidence.attention import Attention
from capsule.evidence.facts import GroupFacts
from capsule.features.tuning import Tuning
from capsule.genes import Genes, ensembl_id
from capsule.progress import Advance


@dataclass(frozen=True)
class Attending:
    group: GroupFacts
    tuning: Tuning
    cells: Cells
    sought: str | None  # T2's gene, which the model may know by a name that the file lacks

    @property
    def cost(self) -> int:
        return 2 * len(self.cells)

    def __call__(self, advance: Advance) -> Attention:
        before, after = self.tuning.model.trainable, self.tuning.tuned().model
        genes, counts = self.cells.counts.genes, csr_array(vstack(list(self.cells.read())))
        tokeniser, rows = before.tokeniser(genes), before.checkpoint.gene_rows
        logs = csr_array(counts @ tokeniser.to_tokens * (1e6 / counts.sum(axis=1))[:, None]).log1p()
        tables = []
        for cell, donor in zip(tokeniser(counts), self.cells.donor_of, strict=True):
            tokens = cell.reshape(len(cell), -1)[rows, 0]
            shares = {"after": after.attention(cell)[rows], "before": before.attention(cell)[rows]}
            tables.append(pd.DataFrame({"donor": donor, "token": tokens, "cells": 1.0, **shares}))
            advance(2)
        sums = pd.concat(tables).astype(float).groupby(["donor", "token"]).sum()
        donor_of, token_of = (sums.index.get_level_values(n).to_numpy(int) for n in (0, 1))
        tokens, gene_of = np.unique(token_of, return_inverse=True)
        columns = pd.Series(np.arange(len(genes.names))).groupby(tokeniser.column_tokens).first()
        names, symbols = ([of[n] for n in columns[tokens]] for of in (genes.names, genes.symbols))
        if self.sought:
            token = before.tokeniser(Genes([self.sought], [self.sought])).column_tokens[0]
            for place in np.flatnonzero(tokens == token):
                (names if ensembl_id(self.sought) else symbols)[place] = self.sought
        return Attention(
            cohort=self.group.cohort,
            stratum=self.group.stratum,
            cells=len(self.cells),
            labels=self.cells.donor_labels,
            tokens=tokens,
            names=names,
            symbols=symbols,
            expression=logs.sum(axis=0, dtype=float)[tokens],
            entries=np.array([donor_of, gene_of], np.int32),
            sums=sums[["cells", "after", "before"]].to_numpy(np.float32).T,
        )
