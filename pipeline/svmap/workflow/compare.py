"""Stage: score the classic classifiers and a random forest on the same folds."""

from svmap.learn.compare import RIVALS, rivals
from svmap.learn.metrics import score
from svmap.report.content import Comparison, Rival
from svmap.workflow import layout
from svmap.workflow.folding import Folding
from svmap.workflow.job import Job
from svmap.workflow.settings import Tune
from svmap.workflow.training_set import TrainingSet


def run(job: Job) -> None:
    settings = Tune.read(job.settings)
    folding = Folding.of(settings, TrainingSet.load(layout.SAMPLES))
    data, found, report = folding.folded(), {}, job.watch("Comparing other classifiers")
    held_out = rivals(folding.method, data, settings.seed, job.threads)
    for name, predicted in zip(RIVALS, held_out, strict=True):
        found[name] = Rival(
            accuracy=folding.agreement(data, predicted).overall,
            score=score(settings.validation.metric, predicted, data.truth),
        )
        report(len(found), len(RIVALS))
    Comparison(rivals=found).write(layout.COMPARISON)
