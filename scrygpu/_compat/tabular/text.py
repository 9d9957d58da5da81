"""Tells a column of categories from one of dates, numbers or free text that are held as strings."""

import re
from typing import Any

import numpy as np

from scrygpu._compat.tabular.columns import Column, spells_number
from scrygpu._runtime.errors import warn

_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Z][a-z]{2})[-/. ](\d\d){1,2}"
_DATE = re.compile(rf"({_DAY})([ T].*)?|\d\d?:\d\d:\d\d.*")
_FEW_LEVELS = 20
_SAMPLED_LEVELS = 200
_DECLARE = "or list it in categorical_features if they are categories"


def check_is_category(column: Column, counts: dict[Any, int]) -> None:
    """Refuse a column that the user cannot have meant as categories. ``counts`` are its levels'."""
    present = {level: count for level, count in counts.items() if level is not None and count}
    if len(present) < _FEW_LEVELS:
        return
    sample = [str(level) for level in list(present)[:: 1 + len(present) // _SAMPLED_LEVELS]]
    if np.mean([bool(_DATE.fullmatch(text)) for text in sample]) > 0.9:
        raise column.date_error()
    # The share of the rows whose level occurs nowhere else, and so teaches nothing.
    lone = list(present.values()).count(1) / sum(present.values())
    words = np.median([len(text.split()) for text in sample])
    if words > 1 and lone > (0.5 if words > 2 else 0.95):
        raise ValueError(
            f"Column {column.name} looks like free text: {lone:.0%} of its values occur only once. "
            f"Drop it or vectorise it, {_DECLARE}."
        )
    numbers = [float(text) for text in sample if spells_number(text)]
    if len(numbers) > 0.9 * len(sample) and lone > 0.25 and not all(map(float.is_integer, numbers)):
        odd = next((level for level in present if not spells_number(level)), None)
        raise ValueError(
            f"Column {column.name} holds numbers as text{f', and {odd!r}' if odd else ''}. "
            f"Convert it, with NaN for what is missing, {_DECLARE}."
        )
    if lone > 0.95:
        warn(f"Column {column.name} is of no use, since its values do not recur; drop it.")
