"""The steps of the boosting estimators."""
