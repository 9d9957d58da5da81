"""Chooses where work runs, and brings its rows there."""
