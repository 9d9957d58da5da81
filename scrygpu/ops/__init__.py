"""Array functions that run on the CPU or a GPU.

NumPy arrays in give a NumPy array out, placed by size. If any operand is an ``Array``, the
result is an ``Array`` on its device and nothing returns to the host.
"""

from scrygpu.ops._distances import squared_distances
from scrygpu.ops._gram import gram
from scrygpu.ops._histogram import histogram
from scrygpu.ops._products import linear, matmul

__all__ = ["gram", "histogram", "linear", "matmul", "squared_distances"]
