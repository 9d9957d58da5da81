"""Lets any adapter pass for another kind, so that scrygpu makes that kind's choices."""

from dataclasses import replace

from scrygpu._runtime import adapters


def pose_as(**fields: str) -> None:
    """Change these fields of every ``Adapter``, such as its kind, for the rest of the process."""
    if adapters.are_listed():
        raise RuntimeError("The adapters have been listed as they are.")
    describe = adapters._describe
    adapters._describe = lambda native: replace(describe(native), **fields)
