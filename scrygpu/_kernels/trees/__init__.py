"""Histograms, splits and boosting losses."""
