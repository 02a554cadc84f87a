"""Tokenisers, checkpoints and the encoder. The only package that imports torch."""
