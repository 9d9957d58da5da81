"""Random forests and extra trees, with exact splits on the features' ranks."""
