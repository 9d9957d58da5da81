"""The steps of the parameter searches."""
