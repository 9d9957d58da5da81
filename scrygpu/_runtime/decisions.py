"""The record of where a call ran and why, and the row of the table that it counts towards."""

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from scrygpu._runtime.errors import without_numbers


class Decision(NamedTuple("Decision", [("op", str), ("device", str), ("reason", str)])):
    """Where one call ran ("cpu" or "gpu"), and why."""

    code = ""
    """The kind of reason in a word, for programs to test."""
    route = ""
    """Whose code ran: "gpu", "cpu" for scrygpu's on the CPU, or "sklearn"."""
    seconds = 0.0
    """How long the call took, with its validation and without the calls nested in it. A GPU may
    still be at work on resident arrays."""


class Kind(NamedTuple):
    """A decision without its time."""

    op: str
    device: str
    reason: str
    code: str
    route: str

    @classmethod
    def of(cls, decision: Decision) -> "Kind":
        return cls(*decision, decision.code, decision.route or decision.device)

    def decision(self, seconds: float = 0.0) -> Decision:
        decision = Decision(self.op, self.device, self.reason)
        decision.code, decision.route, decision.seconds = self.code, self.route, seconds
        return decision


@dataclass
class Row:
    """The calls that differ only in the numbers in their reasons. It has the slowest's reason."""

    kind: Kind
    calls: int = 0
    seconds: float = 0.0
    slowest: float = field(default=0.0, repr=False)


@functools.lru_cache(maxsize=1024)
def row_key(kind: Kind) -> Kind:
    op = re.sub(r"\(batch of \d+\)", "(batch)", kind.op)
    return kind._replace(op=op, reason=without_numbers(kind.reason))
