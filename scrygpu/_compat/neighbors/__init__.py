"""The steps of the neighbour estimators."""
