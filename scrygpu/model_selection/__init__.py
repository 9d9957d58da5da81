"""Parameter searches whose candidates share their work."""

from scrygpu.model_selection._searches import GridSearchCV, RandomizedSearchCV

__all__ = ["GridSearchCV", "RandomizedSearchCV"]
