"""What the page shows of a session: its panels as HTML, and the few values that its map needs."""

from typing import Any, Literal

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from svmap.errors import InputError, counted
from svmap.labelling.checking import ENOUGH, Check
from svmap.labelling.session import Session
from svmap.labelling.viewer import RAMPS
from svmap.labels.drawn import LABELS
from svmap.project.drawn import FEWEST_CHECKED
from svmap.report import text

Tab = Literal["label", "check", "finish"]

_TEMPLATES = Environment(
    loader=PackageLoader("svmap.app"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.globals |= dict(text=text, counted=counted, enough=ENOUGH, fewest=FEWEST_CHECKED)


def page(session: Session) -> str:
    return _TEMPLATES.get_template("page.html").render(
        title=session.workspace.path.stem, ramps=RAMPS
    )


def state(session: Session, scene: str, tab: Tab) -> dict[str, Any]:
    """`stamps` tell the page which of its layers to fetch again."""
    version, workspace, learner = session.version, session.workspace, session.learner
    project, learnt, run = workspace.project, learner.learnt, session.run
    scene = project.scene_to_label(scene if scene in project.scenes else None)
    found: dict[str, Any] = {
        "version": version,
        "scene": scene,
        "scenes": list(project.scenes),
        "classes": [dict(code=c.code, name=c.name, color=c.color) for c in workspace.classes],
        "problem": session.problem,
        "running": bool(run and run.is_running),
        "stamps": {
            "shapes": project.drawn.get(LABELS + scene),
            "outlines": str(list(map(id, workspace.sources))),
            "model": learnt and learnt.number,
            "isLearning": learner.state == "training",
        },
    }
    try:
        viewer = session.viewer(scene)
    except InputError as error:
        found["problem"] = str(error)
    else:
        shape, pyramid = viewer.reader.grid.shape, viewer.pyramid
        found["image"] = dict(shape=shape, bands=viewer.bands, usual=viewer.usual_bands)
        found["stamps"] |= dict(built=pyramid.built, coarse=pyramid.coarse)
        found["problem"] = session.problem or viewer.problem
    given = dict(workspace=workspace, scene=scene, learner=learner, learnt=learnt, run=run)
    if tab != "label":
        summary, has_maps, has_report = session.results()
        given |= dict(summary=summary, has_maps=has_maps, has_report=has_report)
        found["hasMaps"] = has_maps
    if tab == "check":
        check = Check(workspace, scene)
        given |= dict(check=check, found=session.assessments.get(scene))
        points = zip(check.points.items(), check.pixels().tolist(), strict=True)
        found["points"] = [
            dict(id=fid, x=x, y=y, answer=row.value) for (fid, row), (x, y) in points
        ]
        found["assessed"], found["enough"] = bool(given["found"]), ENOUGH
    template = _TEMPLATES.get_template(f"{tab}.html")
    context = template.new_context(given | {"parts": _TEMPLATES.get_template("parts.html").module})
    return found | {
        "panels": {name: "".join(block(context)) for name, block in template.blocks.items()}
    }


def inspection(session: Session, scene: str, row: int, column: int) -> str:
    """Chart a pixel's bands over the middle half of each class's training pixels."""
    learnt, workspace = session.learner.learnt, session.workspace
    model = learnt.model if learnt else None
    pixel = session.viewer(scene).inspect(model, workspace.config.maps.filters, row, column)
    bands, looks = (
        list(model.feature_set.bands if model else pixel.bands),
        {c.code: c for c in workspace.classes},
    )
    values, spectra = np.array([pixel.bands[name] for name in bands]), {}
    if learnt:
        quartiles = zip(learnt.training.classes, learnt.training.spectra(), strict=True)
        spectra = {looks[c.code]: own for c, own in quartiles if c.code in looks}
    every = np.vstack([values, *spectra.values()])
    low, high = every.min(), every.max()
    across = np.linspace(0, 100, max(len(bands), 2))

    def points(own: np.ndarray) -> list[str]:
        up = 100 - 100 * (np.resize(own, len(across)) - low) / (high - low or 1)
        return [f"{x:.1f},{y:.1f}" for x, y in zip(across, up, strict=True)]

    return _TEMPLATES.get_template("inspection.html").render(
        row=row,
        column=column,
        mapped=looks.get(pixel.code),  # type: ignore[arg-type]
        confidence=pixel.confidence,
        values=pixel.bands,
        ends=(low, high),
        ticks=[
            bands[at]
            for at in np.unique(
                np.linspace(0, len(bands) - 1, 3 if len(bands) > 6 else len(bands)).astype(int)
            )
        ],
        line=points(values),
        classes=[
            (c, points(q1) + points(q3)[::-1], points(q2)) for c, (q1, q2, q3) in spectra.items()
        ],
    )
