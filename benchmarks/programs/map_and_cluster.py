"""Reduces images, drops outliers, tries three kinds of clustering, and draws a t-SNE map."""

import sys

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, LocalOutlierFactor

data = np.load(sys.argv[1])
X = PCA(50, random_state=0).fit_transform(data["X"])
is_usual = LocalOutlierFactor(contamination=0.01).fit_predict(X) == 1
X, y = X[is_usual], data["y"][is_usual]

for count in (6, 8, 10, 12):
    labels = KMeans(count, n_init=3, random_state=0).fit_predict(X)
    print(f"silhouette of {count} means: {silhouette_score(X, labels):.4f}")
labels = GaussianMixture(10, random_state=0).fit_predict(X)
print(f"mixture against the classes: {adjusted_rand_score(y, labels):.4f}")
labels = HDBSCAN(min_cluster_size=25, copy=True).fit_predict(X)
print(f"share that HDBSCAN calls noise: {np.mean(labels == -1):.4f}")

places = TSNE(random_state=0).fit_transform(X)
print(f"neighbours on the map: {cross_val_score(KNeighborsClassifier(), places, y).mean():.4f}")
