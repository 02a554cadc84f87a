"""scGPT as its authors run it: a cell binned at a time, then padded batches in torch's encoder."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional


def bin_cell(counts, random, bins=51):
    edges = np.quantile(counts.astype(float), np.linspace(0, 1, bins - 1))
    reached, below = np.digitize(counts, edges), np.digitize(counts, edges, right=True)
    return np.ceil(reached - random.random(len(counts)) * (reached - below))


def tokenise_each(counts, tokens, cls, context, random):
    """`tokens` are those of the columns, which must all be known and distinct."""
    cells = []
    for index in range(counts.shape[0]):
        row = counts[[index]].toarray()[0]
        present = np.flatnonzero(row)
        pairs = np.c_[tokens[present], bin_cell(row[present], random)]
        if len(pairs) >= context:
            pairs = pairs[random.permutation(len(pairs))[: context - 1]]
        cells.append(np.vstack([[cls, -2], pairs]).astype(np.int32))
    return cells


class Network(nn.Module):
    def __init__(self, checkpoint):
        super().__init__()
        sizes, width = checkpoint.architecture, checkpoint.architecture.width
        self.encoder = nn.ModuleDict(
            {"embedding": nn.Embedding(sizes.vocabulary, width), "enc_norm": nn.LayerNorm(width)}
        )
        self.value_encoder = nn.ModuleDict(
            {
                "linear1": nn.Linear(1, width),
                "linear2": nn.Linear(width, width),
                "norm": nn.LayerNorm(width),
            }
        )
        layer = nn.TransformerEncoderLayer(width, sizes.heads, sizes.inner_width, batch_first=True)
        self.transformer_encoder = nn.TransformerEncoder(layer, sizes.layers)
        self.load_state_dict(
            {k.replace("Wqkv.", "in_proj_"): t for k, t in checkpoint.tensors().items()}
        )
        self.eval()

    def forward(self, genes, values, padding):
        gene, value = self.encoder, self.value_encoder
        hidden = functional.relu(value["linear1"](values[..., None].clamp(max=512)))
        rows = gene["enc_norm"](gene["embedding"](genes)) + value["norm"](value["linear2"](hidden))
        return self.transformer_encoder(rows, src_key_padding_mask=padding)


@torch.inference_mode()
def embed_padded(network, cells, batch_size, pooling="cls"):
    vectors, device = [], next(network.parameters()).device
    for start in range(0, len(cells), batch_size):
        some = [torch.from_numpy(cell).long() for cell in cells[start : start + batch_size]]
        padded = nn.utils.rnn.pad_sequence(some, batch_first=True, padding_value=-2).to(device)
        padding = padded[..., 0] < 0
        rows = network(padded[..., 0].clamp(min=0), padded[..., 1].float(), padding)
        for cell, found in zip(some, rows, strict=True):
            vectors.append((found[0] if pooling == "cls" else found[1 : len(cell)].mean(0)).cpu())
    return torch.stack(vectors).numpy()
