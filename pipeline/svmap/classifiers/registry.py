"""Every classifier that a config can name.

An entry is all that a linear classifier of scikit-learn's needs: the config, the search, the model
file, the layers and the report's comparison follow from it.
"""

from typing import Any, NamedTuple


class ClassifierInfo(NamedTuple):
    title: str
    keys: set[str]  # of the config's `model`, besides the kernel's own
    estimator: str | None = None  # a class with `coef_` and `intercept_`, and weights in `fit`
    options: dict[str, Any] | None = None
    Cs: tuple[float, ...] = ()  # the default grid


FOREST = "random-forest"
CLASSIFIERS = {
    "svm": ClassifierInfo("SVM", {"kernel", "multiclass", "C", "class_weight"}),
    "nu-svm": ClassifierInfo("nu-SVM", {"kernel", "multiclass", "nu"}),
    "maximum-likelihood": ClassifierInfo("Maximum likelihood", {"class_weight"}),
    "minimum-distance": ClassifierInfo("Minimum distance", set()),
    "lda": ClassifierInfo("Linear discriminant analysis", {"class_weight"}),
    "logistic": ClassifierInfo(
        "Logistic regression",
        {"C", "class_weight"},
        "sklearn.linear_model.LogisticRegression",
        {"max_iter": 1000},
        Cs=(0.1, 1.0, 10.0, 100.0),
    ),
    "perceptron": ClassifierInfo("Perceptron", {"class_weight"}, "sklearn.linear_model.Perceptron"),
    FOREST: ClassifierInfo("Random forest", {"trees", "class_weight"}),
}
BASELINES = tuple(name for name, entry in CLASSIFIERS.items() if "kernel" not in entry.keys)
CLASSICS = tuple(name for name in BASELINES if name != FOREST)
