"""Finds a column's order statistics and its distinct values, sorting as little of it as it can."""

import numpy as np

from scrygpu._runtime.program import HostArray

# Shorter columns are sorted sooner than their buckets are counted.
_BUCKETED_ROWS = 2**14
_SAMPLED = 512
# There are up to two to this power buckets on each side of the median.
_BUCKET_BITS = 14


def distinct_values(values: HostArray, most: int) -> HostArray | None:
    """Return the distinct values in order, or None if there are more than ``most``."""
    sample = _sample(values)
    found = _without_repeats(sample)
    if len(found) > most:
        return None
    if len(sample) < len(values):
        # What the sample has missed is rare, and so quick to sort.
        if len(found) <= 8:
            is_new = np.logical_and.reduce([values != value for value in found])
        else:
            known = np.full(2 << _BUCKET_BITS, np.nan)
            known[_buckets(found, sample)] = found
            is_new = known.take(_buckets(values, sample)) != values
        found = _without_repeats(np.sort(np.concatenate([found, values[is_new]])))
    return found if len(found) <= most else None


def order_statistics(values: HostArray, ranks: HostArray) -> HostArray:
    """Return ``np.sort(values)[ranks]``. Only the buckets that hold those ranks are sorted."""
    sample = _sample(values)
    if len(sample) == len(values):
        return np.asarray(sample[ranks])
    buckets = _buckets(values, sample)
    counts = np.bincount(buckets)
    ends = counts.cumsum()
    holders = ends.searchsorted(ranks, "right")
    is_wanted = np.zeros(len(counts), bool)
    is_wanted[holders] = True
    kept = np.sort(values.compress(is_wanted.take(buckets)))
    left_out = ends[holders] - (counts * is_wanted).cumsum()[holders]
    return np.asarray(kept[ranks - left_out])


def _sample(values: HostArray) -> HostArray:
    """Sort a short column, or some of a long one."""
    step = len(values) // _SAMPLED | 1 if len(values) >= _BUCKETED_ROWS else 1
    return np.sort(values[::step])


def _without_repeats(in_order: HostArray) -> HostArray:
    return np.asarray(in_order[np.append(True, in_order[1:] != in_order[:-1])])


def _buckets(values: HostArray, sample: HostArray) -> HostArray:
    """Number the values by their distance from the sample's median, on a logarithmic scale.

    Each step keeps the order, so the sample decides only how evenly the buckets fill.
    """
    middle = sample[len(sample) // 2]
    with np.errstate(all="ignore"):
        usual = np.abs(sample - middle).astype(np.float32).view(np.int32)
        bits = (values - middle).astype(np.float32).view(np.int32)
    farthest = int(usual.max())
    nearest = max(0, int(usual[usual > 0].min(initial=farthest)) - 2**23)
    signs = bits >> 31
    bits &= 2**31 - 1
    bits.clip(nearest, farthest, out=bits)
    bits -= nearest
    bits >>= max(0, (farthest - nearest).bit_length() - _BUCKET_BITS)
    bits ^= signs
    return np.asarray(np.add(bits, 1 << _BUCKET_BITS, dtype=np.intp))
