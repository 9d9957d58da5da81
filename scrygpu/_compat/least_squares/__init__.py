"""The steps of the least-squares estimators and PCA."""
