"""Distances and neighbour filters."""
