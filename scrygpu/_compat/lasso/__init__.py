"""Lasso, ElasticNet, LassoCV and ElasticNetCV."""
