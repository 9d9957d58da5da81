// What the kernels of a round of k-means++ share. The layouts are as in _kernels/kmeans/rounds.py.

// Places in `counters`.
const LISTED = 0u;
const ROUND = 1u;

// Places in a round's line of the log, which opens with its trials.
const GAINS = 16u;
const WINNER = 48u;
const LIST_START = 49u;
