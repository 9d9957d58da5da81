"""Reads a frame or an array as columns of numbers or categories, and names any that is neither."""

import datetime
import decimal
import numbers
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from scrygpu._compat.steps import on_host
from scrygpu._runtime.program import HostArray

_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_DATE_TEXT = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?")
_FEW_LEVELS = 20
_SAMPLED_LEVELS = 200


class Column(NamedTuple):
    name: str
    """As an error message gives it."""
    values: HostArray
    has_category_dtype: bool

    def is_numeric(self) -> bool:
        """Whether it holds only numbers, booleans and missing values."""
        if self.values.dtype.kind in "biuf":
            return True
        return self.values.dtype.kind == "O" and all(map(_is_number_type, self._types()))

    def numbers(self) -> HostArray:
        """Return it in float64, with NaN where it is missing."""
        if not self.is_numeric():
            self.levels()  # which refuses what is no category either
            raise ValueError(f"Column {self.name} held numbers in fit, but now holds text.")
        values = self.values
        if values.dtype.kind == "O" and any(map(_is_missing_type, self._types())):
            values = np.array([np.nan if _is_missing_type(type(x)) else x for x in values], object)
        with np.errstate(over="ignore"):
            return self._finite(values.astype(np.float64))

    def levels(self, *, takes_dates: bool = False) -> tuple[list[Any], HostArray]:
        """Return its distinct values, with None for a missing one, and each row's among them."""
        values, types = self.values, self._types()
        if not takes_dates and any(map(_is_date_type, types)):
            raise self._date_error()
        if values.dtype.kind == "c" or any(issubclass(kind, complex) for kind in types):
            raise ValueError(f"Complex data not supported, as in column {self.name}.")
        if values.dtype.kind in "mM":
            values = values.astype(f"{values.dtype.kind}8[us]").astype(object)
        elif values.dtype.kind != "O":
            distinct, codes = np.unique(values, return_inverse=True)
            return self._plain(distinct.tolist()), codes
        try:
            places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        except TypeError as error:
            raise TypeError(
                f"Column {self.name} holds collections ({error}). Each value in the X argument "
                "must be a string, a boolean or a number."
            ) from None
        return self._plain(list(places)), np.fromiter(map(places.get, values), np.intp, len(values))

    def check_is_category(self, levels: list[Any]) -> None:
        """Refuse strings that are dates or free text, whose levels would never recur."""
        texts = [level for level in levels if isinstance(level, str)]
        if len(texts) < _FEW_LEVELS:
            return
        sample = texts[:: 1 + len(texts) // _SAMPLED_LEVELS]
        if np.mean([bool(_DATE_TEXT.fullmatch(text)) for text in sample]) > 0.9:
            raise self._date_error()
        words = np.median([len(text.split()) for text in sample])
        if words > 1 and len(texts) > (0.5 if words > 2 else 0.95) * len(self.values):
            raise ValueError(
                f"Column {self.name} looks like free text: it has {len(texts):,} different values "
                f"in {len(self.values):,} rows. Drop it or vectorise it, or list it in "
                "categorical_features if they are categories."
            )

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

    def _date_error(self) -> ValueError:
        return ValueError(
            f"Column {self.name} holds dates or times. Drop it, or turn it into numbers, such as "
            "the weekday and the days since a start."
        )


def read_columns(e: Any, X: Any, *, reset: bool) -> list[Column]:
    """Split ``X``, and set or check the estimator's number and names of features."""
    if not (hasattr(X, "columns") and hasattr(X, "dtypes")):
        X = _as_matrix(e, on_host(X))
        validate_data(e, X, reset=reset, skip_check_array=True)
        names = getattr(e, "feature_names_in_", range(X.shape[1]))
        return [Column(repr(name), X[:, i], False) for i, name in enumerate(names)]
    if not all(X.shape):
        check_array(np.empty(X.shape), estimator=e)  # words the error
    if not reset:
        _check_order(e, list(X.columns))
    validate_data(e, X, reset=reset, skip_check_array=True)
    return list(_of_frame(X))


def _of_frame(X: Any) -> Iterator[Column]:
    for place, name in enumerate(X.columns):
        series = X.iloc[:, place] if hasattr(X, "iloc") else X[name]
        values = np.asarray(series)
        if values.ndim != 1:
            raise TypeError(f"Column {name!r} holds collections. Give each item its own column.")
        is_category = str(series.dtype).lower().startswith(("categor", "enum", "dictionary"))
        yield Column(repr(name), values, is_category)


def _as_matrix(e: Any, X: Any) -> HostArray:
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
        X = np.array(X, object)  # which leaves the numbers beside the strings as they are
    elif isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), object)  # with None for what is masked
    X = check_array(X, dtype=None, ensure_all_finite=False, estimator=e, input_name="X")
    if X.dtype.kind in "UST":
        X = X.astype(str).astype(object) if X.dtype.kind == "S" else X.astype(object)
        # An array of strings has made strings of its numbers too.
        for column in X.T:
            try:
                column[:] = column.astype(np.float64)
            except ValueError:
                continue
    return np.asarray(X)


def _check_order(e: Any, names: list[Any]) -> None:
    """scikit-learn's error names the columns that differ, but not those that have moved."""
    known = list(getattr(e, "feature_names_in_", names))
    if names != known and len(names) == len(known) and set(names) == set(known):
        name, wanted = next((a, b) for a, b in zip(names, known, strict=True) if a != b)
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Column {name!r} is where {wanted!r} was."
        )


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
        return None if np.isnan(number := float(value)) else number
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
