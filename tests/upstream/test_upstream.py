"""scikit-learn's own installed tests, run against our estimators on both devices."""

import sys

import pytest
from upstream_harness import Expected, Suite, complaints, counts, run

_REGRESSOR = "RandomForestRegressor"
_COSINE = "cosine-cosine_distances"
SUITES = [
    Suite(
        "sklearn.cluster.tests.test_k_means",
        least_share=0.97,
        failures={
            "test_transform[42-KMeans]": Expected(
                "It wants distances to 1e-7. A GPU promises them to 1e-5, and is off by 2e-7.",
                error="Not equal to tolerance rtol=1e-07",
                devices=("gpu",),
            ),
        },
    ),
    Suite(
        "sklearn.neural_network.tests.test_mlp",
        least_share=0.95,
        failures={
            "test_partial_fit_regression": Expected(
                "Two fits sum the same rows in different orders and must agree to 1e-7, which is "
                "below float32's rounding. They differ by 2e-7.",
                error="Not equal to tolerance rtol=1e-07",
                devices=("gpu",),
            ),
        },
    ),
    Suite(
        "sklearn.neighbors.tests.test_neighbors",
        least_share=0.97,
    ),
    Suite("sklearn.neighbors.tests.test_lof", least_share=0.95),
    Suite(
        "sklearn.mixture.tests.test_gaussian_mixture",
        least_share=0.95,
        failures={
            "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters": Expected(
                "It counts the calls of a private function, which our steps replace.",
                error="call_count",
            ),
        },
    ),
    Suite("sklearn.cluster.tests.test_dbscan", least_share=0.97),
    Suite("sklearn.cluster.tests.test_hdbscan", least_share=0.95),
    Suite(
        "sklearn.manifold.tests.test_t_sne",
        least_share=0.95,
        failures={
            f"test_tsne_with_different_distance_metrics[barnes_hut-{_COSINE}]": Expected(
                "It wants the very map of distances that were rounded to float32. Ours are not, "
                "and the descent magnifies the difference.",
                error="Arrays are not equal",
            ),
        },
    ),
    Suite("sklearn.impute.tests.test_knn", least_share=0.97),
    Suite("sklearn.metrics.cluster.tests.test_unsupervised", least_share=0.95),
    Suite(
        "sklearn.linear_model.tests.test_base",
        least_share=0.95,
        failures={
            f"test_inplace_data_preprocessing[42-{weighted}-None]": Expected(
                "It wants copy_X=False to overwrite X, which we only read.", error="> 0.42"
            )
            for weighted in (False, True)
        },
    ),
    Suite(
        "sklearn.linear_model.tests.test_ridge",
        least_share=0.97,
        failures={
            "test_ridge_fit_intercept_sparse_sag": Expected(
                "It turns warnings into errors, and a solver with no kernel gives one on a GPU.",
                error="solver='sag' is CPU-only",
                devices=("gpu",),
            ),
        },
    ),
    Suite(
        "sklearn.linear_model.tests.test_coordinate_descent",
        least_share=0.97,
        failures={
            "test_enet_l1_ratio": Expected(
                "It turns warnings into errors, and l1_ratio=0 on a GPU gets a FallbackWarning.",
                error="needs an L1 penalty",
                devices=("gpu",),
            ),
            **{
                f"test_enet_cv_sample_weight_correctness[42-None-{centred}-ElasticNetCV]": Expected(
                    "Weighted and repeated rows must give one mse_path_ to 1e-7, with tol=1e-6. "
                    "Their float32 Gram matrices round differently, and they differ by about 1e-7.",
                    error="Not equal to tolerance rtol=1e-07",
                    devices=("gpu",),
                )
                for centred in (False, True)
            },
        },
    ),
    Suite(
        "sklearn.decomposition.tests.test_pca",
        least_share=0.97,
        failures={
            f"test_pca_svd_solver_auto[{case}]": Expected(
                'It reads the private name of the solver that "auto" chose. Ours is a covariance.',
                error="assert 'covariance_eigh' ==",
                devices=devices,
            )
            for case, devices in [
                ("10-50-5-full", ("gpu",)),
                ("1000-500-400-full", ("cpu", "gpu")),
                ("1000-500-10-randomized", ("cpu", "gpu")),
                ("1000-500-0.5-full", ("cpu", "gpu")),
            ]
        },
    ),
    Suite("sklearn.decomposition.tests.test_truncated_svd", least_share=0.97),
    Suite(
        "sklearn.linear_model.tests.test_logistic",
        least_share=0.97,
        failures={
            "test_logistic_cv_multinomial_score": Expected(
                "It hands get_params() to a private function, which does not know `device`.",
                error="unexpected keyword argument 'device'",
            ),
            **{
                f"test_c_inf_no_warning[{solver}]": Expected(
                    "It allows no warning, and a solver with no kernel gives one on a GPU.",
                    error="FallbackWarning",
                    devices=("gpu",),
                )
                for solver in ("newton-cg", "newton-cholesky", "sag", "saga")
            },
        },
    ),
    Suite(
        "sklearn.ensemble._hist_gradient_boosting.tests.test_gradient_boosting",
        least_share=0.95,
        failures={
            name: Expected(
                "It counts the calls of the private _raw_predict. A GPU fit makes one more for "
                "each set of rows whose scores it keeps, to find where they start.",
                error=error,
                devices=("gpu",),
            )
            for name, error in [
                ("test_early_stopping_with_sample_weights", "assert 3 == 0"),
                ("test_raw_predict_is_called_with_custom_scorer", "assert 7 == 6"),
            ]
        },
    ),
    Suite(
        "sklearn.ensemble._hist_gradient_boosting.tests.test_warm_start",
        least_share=0.95,
    ),
    Suite(
        "sklearn.ensemble.tests.test_forest",
        least_share=0.90,  # the listed cases all rest on scikit-learn's draws or its backend
        failures={
            "test_estimators_samples": Expected(
                "It refits a tree with scikit-learn, and wants the same draws of features.",
                error="assert_allclose(orig_tree_values, new_tree_values)",
                devices=("cpu",),
            ),
            **{
                f"test_forest_{task}_oob[{scorer}-{data}-{layout}-{name}]": Expected(
                    "One seed's out-of-bag and test scores must be close. With other draws they "
                    "are 0.12 apart where 0.11 is allowed, and 0.103 where 0.1 is.",
                    error="<= 0.1",
                    devices=("cpu",),
                )
                for task, scorer, data, name in [
                    ("classifier", True, "X3-y3-0.18", "ExtraTreesClassifier"),
                    ("regressor", True, "X1-y1-0.55", _REGRESSOR),
                    ("regressor", "explained_variance_score", "X1-y1-0.55", _REGRESSOR),
                ]
                for layout in ("array", "sparse_csr", "sparse_csc")
            },
            "test_backend_respected": Expected(
                "It wants joblib's backend to get each tree. Ours grow on threads or on a GPU.",
                error="assert 0 > 0",
            ),
        },
        sample_on_gpu=(
            "toy or iris or probability or min_ or max_leaf or warm_start or oob_not or backend "
            "or balance_pro or decision_path or little_tree or degenerate"
        ),
    ),
    Suite(
        "sklearn.svm.tests.test_svm",
        least_share=0.95,
        failures={
            "test_svc_clone_with_callable_kernel": Expected(
                "It wants libsvm's coefficients to 6 decimals, from solvers that stop at 1e-3.",
                error="svm_cloned.dual_coef_, svm_builtin.dual_coef_",
                devices=("gpu",),
            )
        },
    ),
    Suite(
        "sklearn.tests.test_kernel_ridge",
        also_swap=("KernelRidge",),
        least_share=0.9,  # it has ten cases
        failures={
            "test_kernel_ridge_precomputed": Expected(
                "It wants predictions of several hundred to 6 decimals, beyond float32's digits.",
                error="assert_array_almost_equal(pred, pred2)",
                devices=("gpu",),
            )
        },
    ),
    Suite(
        "sklearn.model_selection.tests.test_search",
        also_swap=("Ridge", "KNeighborsClassifier"),
        least_share=0.95,
    ),
]


@pytest.mark.parametrize(
    ("suite", "name"),
    [
        pytest.param(
            suite,
            name,
            id=f"{suite.module.rpartition('.')[2]}-{name}",
            marks=[pytest.mark.slow] if name in suite.slow_on else [],
        )
        for suite in SUITES
        for name in ("cpu", "gpu")
    ],
)
def test_upstream(suite, name, request, tmp_path, capsys):
    if name == "gpu":
        request.getfixturevalue("gpu")
    some, sample_grids = suite.sample_on_gpu * (name == "gpu"), request.config.option.sample_grids
    cases = run(suite.module, suite.swap, name, tmp_path, some, sample_grids=sample_grids)
    summary = ", ".join(f"{count} {what}" for what, count in counts(cases).items())
    with capsys.disabled():  # stderr, because it alone reaches the terminal from an xdist worker
        sys.stderr.write(f"\n{suite.module} on the {name.upper()}: {summary}\n")
    found = complaints(suite, name, cases, is_sample=sample_grids)
    assert not found, "\n\n".join(found)
