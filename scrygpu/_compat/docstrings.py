"""Completes an estimator's docstring from that of the installed scikit-learn class."""

import inspect
import re

_HEADING = re.compile(r"^(\S.*)\n-{3,}\n", re.MULTILINE)
# An entry is a line that is not indented, with the indented and empty ones after it.
_ENTRY = re.compile(r"^\**(\w+) ?:.*\n(?:(?:[ \t].*)?\n)*", re.MULTILINE)
_MERGED = ("Parameters", "Attributes")


def merged_docstring(parent: str, ours: str, *more: str) -> str:
    """Return ours, with the parameters and attributes of all these docstrings in their order.

    A second entry of one name is a note, whose text follows the first one's.
    """
    summary, own = _sections(ours)
    # The parent's list of references is not taken over.
    parent = re.sub(r"\[(\d+)\]_", r"scikit-learn's reference \1", parent)
    sections = {}
    for title in _MERGED:
        entries: dict[str, str] = {}
        for docstring in (parent, ours, *more):
            for name, text in _entries(_sections(docstring)[1].get(title, "")).items():
                note = text.partition("\n")[2]
                entries[name] = f"{entries[name]}\n\n{note}" if name in entries else text
        sections[title] = "\n\n".join(entries.values())
        own.pop(title, None)
    parts = (f"{t}\n{'-' * len(t)}\n{body.strip()}" for t, body in (sections | own).items() if body)
    return "\n\n".join([summary.strip(), *parts]) + "\n"


def _sections(docstring: str) -> tuple[str, dict[str, str]]:
    summary, *rest = _HEADING.split(inspect.cleandoc(docstring) + "\n")
    return summary, dict(zip(rest[::2], rest[1::2], strict=True))


def _entries(section: str) -> dict[str, str]:
    return {entry[1]: entry[0].rstrip() for entry in _ENTRY.finditer(section)}
