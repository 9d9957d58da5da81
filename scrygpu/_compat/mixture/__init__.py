"""The steps of GaussianMixture."""
