"""Geneformer: its files, its dictionaries and its rank encoding."""
