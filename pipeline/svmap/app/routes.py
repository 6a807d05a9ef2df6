"""The page's requests, each a call into the session. Coordinates are a scene's pixels."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import shapely
from fastapi import APIRouter, Body, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from pydantic import BaseModel, Field, FiniteFloat
from rasterio.windows import Window

from svmap.app import panels
from svmap.errors import InputError
from svmap.labelling.checking import Check
from svmap.labelling.session import Session
from svmap.output import layout
from svmap.progress import Superseded
from svmap.raster.grid import span
from svmap.settings import Color

_POLL_SECONDS = 10
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_REPORT_POLICY = (
    "sandbox allow-scripts; default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'"
)


def _session(request: Request) -> Session:
    return request.app.state.session


Whole = Annotated[int, Field(ge=0, le=2**40)]
Level = Annotated[int, Field(ge=0, le=30)]  # shows every 2**level-th pixel
Shared = Annotated[Session, Depends(_session)]
Bands = Annotated[list[Whole], Query(min_length=3, max_length=3)]
Edges = Annotated[list[Whole], Query(min_length=4, max_length=4)]  # top, bottom, left, right
router = APIRouter()


class Shape(BaseModel):
    id: Annotated[int, Field(ge=1, le=2**40)] | None = None
    code: int
    geometry: dict[str, Any]


class ClassChange(BaseModel):
    name: str | None = None
    color: Color | None = None


def create_app(session: Session) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.session = session
    app.include_router(router)
    app.add_exception_handler(InputError, lambda _, error: PlainTextResponse(str(error), 400))
    app.add_exception_handler(RequestValidationError, _malformed)
    return app


def _malformed(_: Request, error: Any) -> Response:
    first = error.errors()[0]
    return PlainTextResponse(f"{first['loc'][-1]}: {first['msg']}.", 400)


@router.get("/")
def page(session: Shared) -> Response:
    return HTMLResponse(panels.page(session))


@router.get("/static/{name}")
def static(name: str) -> Response:
    leaflet = files("xstatic.pkg.leaflet") / "data"
    known = [
        *(files("svmap.app") / "static").iterdir(),
        leaflet / "leaflet.js",
        leaflet / "leaflet.css",
    ]
    if file := next((own for own in known if own.name == name), None):
        return Response(file.read_bytes(), media_type=_TYPES.get(Path(name).suffix))
    return PlainTextResponse("There is no such file.", 404)


@router.get("/state")
def state(session: Shared, scene: str = "", tab: panels.Tab = "label", after: int = -1) -> Response:
    """Answer as soon as there is a later version than `after`."""
    session.wait(after, _POLL_SECONDS)
    return JSONResponse(panels.state(session, scene, tab))


@router.get("/limits")
def limits(
    session: Shared,
    scene: str,
    bands: Bands,
    clip: Annotated[float, Query(ge=0, lt=50)],
    window: Annotated[list[Whole] | None, Query(min_length=4, max_length=4)] = None,
) -> list[list[float]]:
    return session.viewer(scene).limits(bands, clip, _window(window) if window else None)


@router.get("/tile")
def tile(
    session: Shared,
    scene: str,
    level: Level,
    row: Whole,
    column: Whole,
    bands: Bands,
    limits: Annotated[list[FiniteFloat], Query(min_length=6, max_length=6)],
) -> Response:
    png = session.viewer(scene).tile(2**level, row, column, bands, np.reshape(limits, (3, 2)))
    return Response(png, media_type="image/png")


@router.get("/overlay")
def overlay(
    session: Shared,
    scene: str,
    layer: Literal["class", "confidence", "novelty"],
    level: Level,
    window: Edges,
    tab: Annotated[str, Query(max_length=50)] = "",
    turn: int = 0,
) -> Response:
    """A tab numbers its requests, so that a later `turn` can cut an earlier one short."""
    learnt, workspace = session.learnt(), session.workspace
    colors = {entry.code: str(entry.color) for entry in workspace.classes}
    what = learnt.model, workspace.config.maps.filters, layer, colors, _window(window), 2**level
    try:
        png, part, step = session.viewer(scene).overlay(*what, session.while_wanted(tab, turn))
    except Superseded:
        return Response(status_code=204)
    edges = [int(end) * step for ends in part.toranges() for end in ends]
    about = json.dumps({"edges": edges, "step": step, "revision": learnt.revision})
    return Response(png, media_type="image/png", headers={"x-overlay": about})


@router.get("/inspect")
def inspect(session: Shared, scene: str, row: Whole, column: Whole) -> str:
    return panels.inspection(session, scene, row, column)


@router.get("/outlines")
def outlines(session: Shared, scene: str) -> Response:
    return JSONResponse(session.outlines(scene))


@router.get("/places/{kind}")
def places(session: Shared, kind: Literal["suggestions", "suspects"], scene: str) -> list[Any]:
    found = session.suggestions(scene) if kind == "suggestions" else session.suspects()
    return [place._asdict() for place in found]


@router.get("/shapes")
def shapes(session: Shared, scene: str) -> Response:
    found = session.workspace.shapes(scene)
    return JSONResponse(
        [dict(id=fid, code=code, geometry=own.__geo_interface__) for fid, code, own in found]
    )


@router.post("/shapes")
def put_shape(session: Shared, scene: str, shape: Shape) -> dict[str, int]:
    if (geometry := shapely.from_geojson(json.dumps(shape.geometry), "ignore")) is None:
        raise InputError("That is no shape.")
    with session.editing() as workspace:
        fid = workspace.put_shape(scene, shape.id, shape.code, shapely.force_2d(geometry))
    return {"id": fid, "revision": session.revision}


@router.delete("/shapes/{fid}")
def delete_shape(session: Shared, scene: str, fid: Whole) -> dict[str, int]:
    with session.editing() as workspace:
        workspace.delete_shape(scene, fid)
    return {"id": fid, "revision": session.revision}


@router.post("/classes")
def add_class(session: Shared, name: Annotated[str, Body(embed=True)]) -> int:
    with session.editing() as workspace:
        return workspace.add_class(name)


@router.patch("/classes/{code}")
def change_class(session: Shared, code: int, change: ClassChange) -> None:
    with session.editing() as workspace:
        workspace.change_class(code, change.name, change.color)


@router.delete("/classes/{code}")
def remove_class(session: Shared, code: int) -> None:
    with session.editing() as workspace:
        workspace.remove_class(code)


@router.post("/check")
def draw_check(session: Shared, scene: str) -> None:
    with session.editing() as workspace:
        Check(workspace, scene).draw()


@router.put("/check/{fid}")
def answer(
    session: Shared, scene: str, fid: int, code: Annotated[int | None, Body(embed=True)] = None
) -> None:
    with session.editing() as workspace:
        Check(workspace, scene).answer(fid, code)


@router.post("/assessment")
def assess(session: Shared, scene: str) -> None:
    session.assess(scene)


@router.post("/run")
def run(session: Shared) -> None:
    session.finish()


@router.delete("/run")
def stop(session: Shared) -> None:
    if session.run:
        session.run.stop()


@router.get("/report")
def report(session: Shared) -> Response:
    if not (path := session.workspace.project.output / layout.REPORT).is_file():
        raise InputError("There is no report yet. Make the maps first.")
    return HTMLResponse(path.read_bytes(), headers={"content-security-policy": _REPORT_POLICY})


def _window(edges: list[int]) -> Window:
    top, bottom, left, right = edges
    return span(top, max(top, bottom), left, max(left, right))
