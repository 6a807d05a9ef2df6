"""Stage: score the classic classifiers and a random forest on the same folds."""

from svmap.project import layout
from svmap.report.content import Baseline, Comparison
from svmap.training.compare import BASELINES, baselines
from svmap.training.metrics import score
from svmap.workflow.folding import Folding
from svmap.workflow.job import Job
from svmap.workflow.settings import Tune
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    settings = Tune.read(job.settings)
    folding = Folding.of(settings, TrainingSet.load(layout.SAMPLES))
    data, found, report = folding.folded(), {}, job.progress("Comparing other classifiers")
    held_out = baselines(folding.method, data, settings.seed, job.threads)
    for name, predicted in zip(BASELINES, held_out, strict=True):
        found[name] = Baseline(
            accuracy=folding.accuracy_metrics(data, predicted).overall,
            score=score(settings.validation.metric, predicted, data.truth),
        )
        report(len(found), len(BASELINES))
    Comparison(baselines=found).write(layout.COMPARISON)
