"""Cases of the general array ops."""

CASES = []
