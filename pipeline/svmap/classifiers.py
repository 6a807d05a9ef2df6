"""Every classifier that a config can name.

An entry is all that a linear classifier of scikit-learn's needs: the config, the search, the model
file, the layers and the report's comparison follow from it.
"""

from typing import Any, NamedTuple


class Entry(NamedTuple):
    title: str
    keys: set[str]  # of the config's `model`, besides the kernel's own
    estimator: str | None = None  # a class with `coef_` and `intercept_`, and weights in `fit`
    options: dict[str, Any] | None = None
    Cs: tuple[float, ...] = ()  # the default grid


CLASSIFIERS = {
    "svm": Entry("SVM", {"kernel", "multiclass", "C", "class_weight"}),
    "nu-svm": Entry("nu-SVM", {"kernel", "multiclass", "nu"}),
    "maximum-likelihood": Entry("Maximum likelihood", {"class_weight"}),
    "minimum-distance": Entry("Minimum distance", set()),
    "lda": Entry("Linear discriminant analysis", {"class_weight"}),
    "logistic": Entry(
        "Logistic regression",
        {"C", "class_weight"},
        "sklearn.linear_model.LogisticRegression",
        {"max_iter": 1000},
        Cs=(0.1, 1.0, 10.0, 100.0),
    ),
    "perceptron": Entry("Perceptron", {"class_weight"}, "sklearn.linear_model.Perceptron"),
}
CLASSICS = tuple(name for name, entry in CLASSIFIERS.items() if "kernel" not in entry.keys)
