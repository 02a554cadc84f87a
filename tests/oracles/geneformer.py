"""Geneformer as its authors run it: a per-cell tokeniser and padded batches in Transformers."""

import numpy as np
import torch
from scipy.sparse import csr_array
from transformers import BertConfig, BertForMaskedLM, BertModel

from capsule.models.geneformer.config import as_bert_config


def transformers_model(checkpoint):
    model = BertForMaskedLM(BertConfig(**as_bert_config(checkpoint.architecture)))
    report = model.load_state_dict(checkpoint.tensors(), strict=False)
    assert not report.unexpected_keys
    assert all(name.startswith("cls.") for name in report.missing_keys)
    return model.eval()


def tokenise_each(counts, genes, vocabulary, context):
    """For unique gene ids. Ties go in token order."""
    known = [column for column, gene in enumerate(genes) if gene in vocabulary.tokens]
    tokens = np.array([vocabulary.tokens[genes[column]] for column in known])
    medians = np.array([vocabulary.medians[genes[column]] for column in known])
    scaled = csr_array(counts[:, known] / counts.sum(axis=1)[:, None] * 10_000 / medians)
    cells = []
    for index in range(scaled.shape[0]):
        row = scaled[[index]]
        present = tokens[row.indices]
        ranked = present[np.lexsort((present, -row.data))]
        cells.append(np.r_[2, ranked[: context - 2], 3].astype(np.int32))
    return cells


@torch.inference_mode()
def embed_padded(model, cells, batch_size, layer=-1, pooling="cls"):
    """`model` is a `BertForMaskedLM` or its `.bert`. Cells go longest first."""
    order = sorted(range(len(cells)), key=lambda index: -len(cells[index]))
    vectors = np.empty((len(cells), model.config.hidden_size), np.float32)
    for start in range(0, len(order), batch_size):
        group = order[start : start + batch_size]
        rows = [torch.from_numpy(cells[index]).long() for index in group]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(model.device)
        hidden = model(ids, attention_mask=ids != 0, output_hidden_states=True).hidden_states[layer]
        if pooling == "cls":
            pooled = hidden[:, 0]
        else:
            pooled = torch.stack([hidden[i, 1 : len(r) - 1].mean(0) for i, r in enumerate(rows)])
        vectors[group] = pooled.float().cpu().numpy()
    return vectors


def worst_centred_cosine(first, second):
    first, second = first - first.mean(0), second - second.mean(0)
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(((first * second).sum(1) / norms).min())


class Classifier(torch.nn.Module):
    """The transfer study's network: Transformers' BERT, and two layers on its `<cls>`."""

    def __init__(self, checkpoint, head, dropout=0.0, attention="sdpa"):
        super().__init__()
        config = BertConfig(
            **as_bert_config(checkpoint.architecture),
            hidden_dropout_prob=dropout,
            attention_probs_dropout_prob=dropout,
            attn_implementation=attention,
        )
        nn, width = torch.nn, config.hidden_size
        self.bert = BertModel(config, add_pooling_layer=False)
        self.classifier = nn.Sequential(
            nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, 2)
        )
        self.load_state_dict(checkpoint.tensors() | head)

    def forward(self, cells, padded_to=0):
        rows = [torch.from_numpy(cell).long() for cell in cells]
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True).to(self.bert.device)
        ids = torch.nn.functional.pad(ids, (0, max(0, padded_to - ids.shape[1])))
        return self.classifier(self.bert(ids, attention_mask=ids != 0).last_hidden_state[:, 0])

    def loss(self, cells, labels, padded_to=0):
        wanted = torch.from_numpy(labels).long().to(self.bert.device)
        return torch.nn.functional.cross_entropy(self(cells, padded_to), wanted)
