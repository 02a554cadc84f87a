"""BERT's `config.json` as the source of a Geneformer's sizes."""

import json
from pathlib import Path

from capsule.errors import InputError
from capsule.models.architecture import Architecture

_BERT_SIZES = {
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "width": "hidden_size",
    "inner_width": "intermediate_size",
    "positions": "max_position_embeddings",
    "vocabulary": "vocab_size",
}


def as_bert_config(sizes: Architecture) -> dict[str, object]:
    return {
        "model_type": "bert",
        **{key: getattr(sizes, size) for size, key in _BERT_SIZES.items()},
        "hidden_act": sizes.activation,
        "layer_norm_eps": sizes.norm_eps,
        "type_vocab_size": sizes.token_types,
    }


def read_architecture(path: Path) -> Architecture:
    def refuse(cause: str) -> InputError:
        return InputError(f"{path}: {cause}. Restore the config.json published with the weights.")

    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise refuse(f"not JSON ({error})") from error
    if not isinstance(config, dict) or config.get("model_type") != "bert":
        raise refuse("'model_type' is not 'bert', so this is no Geneformer checkpoint")
    for key in (*_BERT_SIZES.values(), "type_vocab_size"):
        if type(config.get(key)) is not int or config[key] < 1:
            raise refuse(f"'{key}' must be a positive whole number")
    if not isinstance(config.get("layer_norm_eps"), float):
        raise refuse("'layer_norm_eps' must be a number")
    if config.get("hidden_act") not in ("relu", "gelu"):
        raise refuse("'hidden_act' must be 'relu' or 'gelu'")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise refuse("'position_embedding_type' must be 'absolute'")
    if config["hidden_size"] % config["num_attention_heads"]:
        raise refuse("'hidden_size' is not a multiple of 'num_attention_heads'")
    return Architecture(
        **{size: config[key] for size, key in _BERT_SIZES.items()},
        activation=config["hidden_act"],
        norm_eps=config["layer_norm_eps"],
        token_types=config["type_vocab_size"],
    )
