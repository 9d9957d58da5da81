"""The steps of random forests and extra trees."""
