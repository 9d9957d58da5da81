"""Every estimator under device="auto" beside scikit-learn's, at sizes ten times apart."""
