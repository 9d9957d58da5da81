"""The steps of TabularMLPClassifier and TabularMLPRegressor."""
