"""What the searches need of scikit-learn's private names."""

from typing import Any

from scrygpu._compat.private import PrivateNames

names = PrivateNames(
    fit_and_score="model_selection._validation:_fit_and_score",
    fit_and_predict="model_selection._validation:_fit_and_predict",
    score_or_warn="model_selection._validation:_score",
    split_rows="utils.metaestimators:_safe_split",
    params_for_rows="utils.validation:_check_method_params",
    Scorer="metrics._scorer:_BaseScorer",
    MultimetricScorer="metrics._scorer:_MultimetricScorer",
    PassthroughScorer="metrics._scorer:_PassthroughScorer",
)


def metrics_of(scorer: Any) -> dict[str, Any] | None:
    """Return a scorer's several metrics by name, if they are known before it is called."""
    return scorer._scorers if isinstance(scorer, names.MultimetricScorer) else None


def response_methods(scorer: Any) -> list[Any] | None:
    """Return the methods to which a scorer passes X, or None if it may do anything else."""
    methods = []
    for one in (metrics_of(scorer) or {"": scorer}).values():
        is_builtin = isinstance(one, names.Scorer | names.PassthroughScorer)
        if not (is_builtin and type(one).__module__.startswith("sklearn.")):
            return None
        methods.append(
            "score" if isinstance(one, names.PassthroughScorer) else one._response_method
        )
    return methods
