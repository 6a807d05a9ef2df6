"""Write a model in LIBSVM's text formats, for `svm-predict`, `svm-scale` and `svm-train`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.expansion import pairs
from svmap.classifiers.kinds import Fitted
from svmap.classifiers.svm.machine import SVM, Kernel
from svmap.errors import InputError
from svmap.labels.legend import tidy
from svmap.model.model import Model
from svmap.output.ownership import Owner, write_results


def export(model: Model, folder: Path, owner: Owner) -> list[Path]:
    """Write the model's files into `folder`, and return their paths."""
    numbered = enumerate(model.feature_set.names, 1)
    files = {
        "svmap.model": model_lines(model),
        "svmap.range": _range_lines(model),
        "svmap.features": (f"{k} {tidy(name)}" for k, name in numbered),
    }
    if domain := model.domain:
        files["svmap.samples"] = map(_row, model.codes[domain.labels, None], domain.samples)
    texts = {name: "".join(f"{line}\n" for line in lines) for name, lines in files.items()}
    return write_results({folder / name: text.encode() for name, text in texts.items()}, owner)


def model_lines(model: Model) -> Iterator[str]:
    svm = _one_vs_one(model.classifier)
    kernel, by_nu = svm.kernel, model.training.tuning.kind.classifier == "nu-svm"
    yield f"svm_type {'nu_svc' if by_nu else 'c_svc'}"
    yield f"kernel_type {kernel.name}"
    if kernel.name == "polynomial":
        yield f"degree {kernel.degree}"
    if kernel.name != "linear":
        yield f"gamma {kernel.gamma}"
    if kernel.name in ("polynomial", "sigmoid"):
        yield f"coef0 {kernel.coef0}"
    yield f"nr_class {svm.n_classes}"
    yield f"total_sv {len(svm.vectors)}"
    for title, values in (("rho", -svm.intercepts), ("label", model.codes), ("nr_sv", svm.counts)):
        yield f"{title} {_words(values.tolist())}"
    yield "SV"
    yield from map(_row, svm.weights.T, svm.vectors)


def _one_vs_one(classifier: Fitted) -> SVM:
    """LIBSVM only votes. The best score wins every pair, taken as the difference of two scores."""
    if isinstance(classifier, SVM) and classifier.by_vote:
        return classifier
    classes = classifier.n_classes
    if isinstance(classifier, SVM):
        kernel, vectors, weights = classifier.kernel, classifier.vectors, classifier.weights
    elif isinstance(classifier, DiscriminantModel) and classifier.whitening is None:
        kernel, vectors, weights = Kernel("linear"), classifier.coefficients, np.eye(classes)
    else:
        raise InputError(
            "LIBSVM's format has no place for a maximum-likelihood classifier or a forest."
        )
    owners, used = weights.nonzero()
    signs = np.where(np.arange(classes - 1)[:, None] < owners, -1.0, 1.0)
    first, second = classifier.intercepts[pairs(classes).T]
    counts = np.bincount(owners, minlength=classes)
    return SVM(kernel, vectors[used], counts, signs * weights[owners, used], first - second)


def _range_lines(model: Model) -> Iterator[str]:
    yield from ("x", "-1 1")
    centre, spread = model.scaling.centre, model.scaling.spread
    for k, ends in enumerate(zip(centre - spread, centre + spread, strict=True), 1):
        yield _words([k, *ends])


def _row(first: np.ndarray, features: np.ndarray) -> str:
    return _words([*first.tolist(), *(f"{k}:{v}" for k, v in enumerate(features.tolist(), 1))])


def _words(values: Iterable[object]) -> str:
    return " ".join(map(str, values))
