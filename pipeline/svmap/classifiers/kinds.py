"""The forms that a trained classifier takes, and the predictor for each."""

from svmap.classifiers.discriminant import DiscriminantModel
from svmap.classifiers.forest import Forest
from svmap.classifiers.predictor.predictor import Predictor
from svmap.classifiers.predictor.trees import ForestPredictor
from svmap.classifiers.svm.machine import SVM

Fitted = SVM | DiscriminantModel | Forest


def predictor_for(classifier: Fitted) -> Predictor | ForestPredictor:
    return ForestPredictor(classifier) if isinstance(classifier, Forest) else Predictor(classifier)
