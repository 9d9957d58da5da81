"""Ensembles of networks with feature embeddings, on the MLP's trainer."""
