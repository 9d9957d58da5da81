"""The steps of the MLP estimators."""
