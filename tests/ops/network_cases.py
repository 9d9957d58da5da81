"""Cases of the ops of neural networks and trees."""

CASES = []
