"""Each kernel's time on the device within real jobs: `python -m benchmarks.kernel_times`."""
