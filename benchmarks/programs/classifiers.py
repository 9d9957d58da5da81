"""Compares seven classifiers on images, and tunes the support vector machine."""

import sys

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

data = np.load(sys.argv[1])
X, X_test, y, y_test = train_test_split(data["X"], data["y"], stratify=data["y"], random_state=0)

models = {
    "naive Bayes": make_pipeline(PCA(50, random_state=0), GaussianNB()),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=300)),
    "neighbours": KNeighborsClassifier(),
    "random forest": RandomForestClassifier(n_jobs=-1, random_state=0),
    "extra trees": ExtraTreesClassifier(n_jobs=-1, random_state=0),
    "network": MLPClassifier(early_stopping=True, random_state=0),
    "SVC": SVC(),
}
for name, model in models.items():
    print(f"{name}: {cross_val_score(model, X, y, cv=3).mean():.4f}")

search = GridSearchCV(SVC(), {"C": [1, 3, 10], "gamma": [0.005, 0.02]}, cv=3).fit(X, y)
print(f"tuned SVC: {search.best_score_:.4f}")
print(f"held-out F1: {f1_score(y_test, search.predict(X_test), average='macro'):.4f}")
