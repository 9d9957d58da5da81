"""Parameter searches whose candidates share their work."""

from scrygpu._compat.search.searches import GridSearchCV, RandomizedSearchCV

__all__ = ["GridSearchCV", "RandomizedSearchCV"]
