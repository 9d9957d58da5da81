"""Reads a frame or an array as columns of numbers or categories, and names any that is neither."""

import datetime
import decimal
import numbers
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from scrygpu._compat.steps import on_host
from scrygpu._runtime.program import HostArray

_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_COLLECTIONS = (list, tuple, dict, set, frozenset, bytearray, np.ndarray)
_EXACT_INTEGERS = 2**53


class Column(NamedTuple):
    name: str
    """As an error message gives it."""
    values: HostArray
    has_category_dtype: bool = False
    may_spell_numbers: bool = False
    """Whether it comes from an array of strings, which has made strings of its numbers too."""

    def is_numeric(self) -> bool:
        """Whether it holds only numbers, booleans and missing values."""
        if self.values.dtype.kind in "biuf":
            return True
        if self.may_spell_numbers:
            return all(map(spells_number, np.unique(self.values).tolist()))
        return self.values.dtype.kind == "O" and all(map(_is_number_type, self._types()))

    def numbers(self) -> HostArray:
        """Return it in float64, with NaN where it is missing."""
        if not self.is_numeric():
            self.levels()  # which refuses what is no category either
            raise ValueError(f"Column {self.name} held numbers in fit, but now holds text.")
        values = self.values
        if values.dtype.kind == "O" and any(map(_is_missing_type, self._types())):
            values = np.array([np.nan if _is_missing_type(type(x)) else x for x in values], object)
        try:
            with np.errstate(over="ignore"):
                return self._finite(values.astype(np.float64))
        except OverflowError:
            raise ValueError(f"Column {self.name} has a number beyond float64's range.") from None

    def levels(self, *, takes_dates: bool = False) -> tuple[list[Any], HostArray]:
        """Return its distinct values, with None for a missing one, and each row's among them."""
        values, types = self.values, self._types()
        if not takes_dates and any(map(_is_date_type, types)):
            raise self.date_error()
        if values.dtype.kind == "c" or any(issubclass(kind, complex) for kind in types):
            raise ValueError(f"Complex data not supported, as in column {self.name}.")
        if any(issubclass(kind, _COLLECTIONS) for kind in types):
            raise TypeError(
                f"Column {self.name} holds collections. Each value in the X argument must be a "
                "string, a boolean or a number."
            )
        if values.dtype.kind in "mM":
            values = values.astype(f"{values.dtype.kind}8[us]").astype(object)
        elif values.dtype.kind != "O":
            distinct, codes = np.unique(values, return_inverse=True)
            return self._plain(distinct.tolist()), codes
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        return self._plain(list(places)), np.fromiter(map(places.get, values), np.intp, len(values))

    def _types(self) -> set[type]:
        is_object = self.values.dtype.kind == "O"
        return set(map(type, self.values)) if is_object else {self.values.dtype.type}

    def _plain(self, distinct: list[Any]) -> list[Any]:
        levels = list(map(_plain_level, distinct))
        self._finite(np.array([level for level in levels if isinstance(level, float)]))
        return levels

    def _finite(self, values: HostArray) -> HostArray:
        if np.isinf(values).any():
            raise ValueError(
                f"Column {self.name} contains infinity. Replace it with a number, or with NaN "
                "for a missing value."
            )
        return values

    def date_error(self) -> ValueError:
        return ValueError(
            f"Column {self.name} holds dates or times. Drop it, or turn it into numbers, such as "
            "the weekday and the days since a start."
        )


def read_columns(e: Any, X: Any, *, reset: bool) -> list[Column]:
    """Split ``X``, and set or check the estimator's number and names of features."""
    if hasattr(X, "collect_schema") and not hasattr(type(X), "shape"):
        raise TypeError("X is a lazy frame. Collect it first.")
    is_frame = hasattr(X, "columns") and hasattr(X, "dtypes")
    names = list(map(repr, X.columns)) if is_frame else None
    X = X if is_frame else _as_matrix(e, on_host(X))
    if not all(X.shape):
        check_array(np.empty(X.shape), estimator=e)  # words the error
    if reset:
        e._column_names = names
    elif names and e._column_names:
        _check_names(names, e._column_names, are_strings=hasattr(e, "feature_names_in_"))
    validate_data(e, X, reset=reset, skip_check_array=True)
    if is_frame:
        return list(_of_frame(X))
    labels = e._column_names or map(str, range(X.shape[1]))
    is_text = X.dtype.kind in "UST"
    return [Column(name, X[:, i], may_spell_numbers=is_text) for i, name in enumerate(labels)]


def _of_frame(X: Any) -> Iterator[Column]:
    for place, name in enumerate(X.columns):
        series = X.iloc[:, place] if hasattr(X, "iloc") else X[name]
        kind = str(series.dtype).lower()
        values = np.asarray(series.to_list() if kind.endswith("int128") else series)
        if values.ndim != 1:
            raise TypeError(f"Column {name!r} holds collections. Give each item its own column.")
        # One missing value has turned integers into floats, which cannot tell large ones apart.
        is_widened = values.dtype.kind == "f" and not kind.startswith(("float", "double"))
        if is_widened and (np.abs(values) >= _EXACT_INTEGERS).any():
            values = np.array(series.to_list(), object)
        yield Column(repr(name), values, kind.startswith(("categor", "enum", "dictionary")))


def _as_matrix(e: Any, X: Any) -> HostArray:
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, object)  # which leaves the numbers beside the strings as they are
    elif isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), object)  # with None for what is masked
    return np.asarray(check_array(X, dtype=None, ensure_all_finite=False, estimator=e))


def _check_names(names: list[str], known: list[str], *, are_strings: bool) -> None:
    """scikit-learn's error names no column that has moved, and it checks only strings."""
    if names == known or (are_strings and sorted(names) != sorted(known)):
        return
    name, wanted = next(pair for pair in zip_longest(names, known) if pair[0] != pair[1])
    raise ValueError(
        "The feature names should match those that were passed during fit.\n"
        "Feature names must be in the same order as they were in fit.\n"
        f"Column {name} is where {wanted} was."
    )


def spells_number(text: Any) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def is_missing(value: Any) -> bool:
    return _is_missing_type(type(value)) or (isinstance(value, float) and np.isnan(value))


def _is_missing_type(kind: type) -> bool:
    return kind.__name__ in ("NoneType", "NAType", "NaTType")


def _is_date_type(kind: type) -> bool:
    return (issubclass(kind, _DATES) or kind.__name__ == "Period") and not _is_missing_type(kind)


def _is_number_type(kind: type) -> bool:
    is_real = issubclass(kind, numbers.Real | np.bool_ | decimal.Decimal)
    return (is_real and not _is_date_type(kind)) or _is_missing_type(kind)


def _plain_level(value: Any) -> Any:
    """Return None, a str, an int or a float, which compare alike whatever held them."""
    if _is_missing_type(type(value)):
        return None
    if isinstance(value, numbers.Integral | np.bool_) and not _is_date_type(type(value)):
        return int(value)
    if _is_number_type(type(value)):
        if np.isnan(number := float(value)):
            return None
        # To float32's digits, so that a level is the same in either float.
        return number if number.is_integer() else float(f"{number:.7g}")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
