"""Joins the algorithms to scikit-learn: the registry, the base class and each family's steps."""
