"""Shrinks wgpu's heap of descriptors under Wine, whose vkd3d stalls on the default million."""

from wgpu.backends.wgpu_native import _api

_get_limits = _api._get_limits
_api._get_limits = lambda *a, **k: _get_limits(*a, **k) | {"max-non-sampler-bindings": 20_000}
