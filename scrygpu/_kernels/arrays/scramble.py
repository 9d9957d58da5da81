"""The hash behind dropout and sampling, as in shaders/lib/scramble.wgsl."""

import numpy as np

from scrygpu._runtime.program import HostArray


def scramble(x: HostArray, spare: HostArray) -> HostArray:
    """MurmurHash3's finaliser, in place."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        x ^= np.right_shift(x, shift, spare)
        x *= np.uint32(multiplier)
    x ^= np.right_shift(x, 16, spare)
    return x
