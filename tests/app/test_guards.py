"""Who may use the server, and what it does with bad requests."""

import http.client
import json
import os

import psutil
import pytest

from basecase import BaseCase, svmap
from browser import Server

SQUARE = {"type": "Polygon", "coordinates": [[[1, 1], [2, 1], [2, 2], [1, 1]]]}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    project = BaseCase(tmp_path_factory.mktemp("guards"))
    server = Server(project.save(), cwd=project.folder)
    before = {path: path.read_bytes() for path in project.folder.iterdir()}
    yield server
    assert server.stop() == 0
    assert {path: path.read_bytes() for path in project.folder.iterdir()} == before


def ask(server, path, method="GET", body=None, **headers):
    """A path that has no leading slash lies under the secret."""
    link = http.client.HTTPConnection("127.0.0.1", server.port)
    path = path if path.startswith("/") else f"/{server.url.split('/')[3]}/{path}"
    link.request(
        method, path, body and json.dumps(body), {"Content-Type": "application/json"} | headers
    )
    answer = link.getresponse()
    return answer.status, answer.read().decode(errors="replace"), answer.headers


def test_it_listens_on_this_computer_alone(running):
    sockets = psutil.Process(running.process.pid).net_connections()
    assert [own.laddr for own in sockets if own.status == "LISTEN"] == [("127.0.0.1", running.port)]
    status, _, headers = ask(running, "")
    assert status == 200 and "default-src 'self'" in headers["content-security-policy"]
    assert ask(running, "state", Host="localhost:9000", Origin="http://localhost:9000")[0] == 200


@pytest.mark.parametrize("path", ["/", "/state", "/static/main.js", "/x/state", "/%C3%A9/", "//"])
def test_it_needs_the_secret(running, path):
    status, text, headers = ask(running, path)
    assert status == 403 and running.url.split("/")[3] not in text + str(headers)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.org"},
        {"Host": "127.0.0.1.example.org"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused(running, headers):
    assert ask(running, "state", **headers)[0] == 403
    assert ask(running, "classes", "POST", {"name": "x"}, **headers)[0] == 403


@pytest.mark.parametrize(
    "path",
    [
        "a.tif",
        "project.yaml",
        "static/../routes.py",
        "static/..%2Froutes.py",
        "static/%2Fetc%2Fhosts",
        "docs",
    ],
)
def test_no_file_is_served_by_path(running, path):
    assert ask(running, path)[0] == 404


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("shapes?scene=../a", {"code": 1, "geometry": SQUARE}, "no scene '../a'"),
        ("shapes?scene=a", {"code": 9, "geometry": SQUARE}, "no class with the code 9"),
        ("shapes?scene=a", {"code": 1, "geometry": {"type": "Polygon"}}, "no shape"),
        ("shapes?scene=a", {"code": "x", "geometry": SQUARE}, "code: "),
        (
            "shapes?scene=a",
            {"code": 1, "geometry": {"type": "Point", "coordinates": [1e300, 1]}},
            "outside",
        ),
        (
            "shapes?scene=a",
            {"code": 1, "geometry": SQUARE | {"coordinates": [[[1, 1], [2, 2], [3, 3], [1, 1]]]}},
            "no area",
        ),
        (
            "shapes?scene=a",
            {"code": 1, "geometry": {"type": "LineString", "coordinates": [[1, 1]] * 10_001}},
            "10,000 corners",
        ),
        ("classes", {"name": " \n"}, "a name"),
        ("classes", {"name": "x" * 101}, "up to 100"),
        ("check?scene=a", {"": ""}, "no map yet"),
        ("assessment?scene=a", {"": ""}, "at least 30"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_edit_is_explained_and_changes_nothing(running, path, body, words):
    status, text, _ = ask(running, path, "POST", body)
    assert status == 400 and words in text


def test_bad_views_and_large_bodies_are_refused(running):
    assert ask(running, "classes", "POST", **{"Content-Length": str(2**21)})[0] == 413
    assert ask(running, "classes/1", "PATCH", {"color": "red;x"})[0] == 400
    assert ask(running, "classes/1", "DELETE")[0] == 400
    assert ask(running, "inspect?scene=a&row=32&column=0")[:2] == (
        400,
        "That lies outside the image.",
    )
    assert ask(running, "limits?scene=a&bands=0&bands=1&bands=4&clip=2")[:2] == (
        400,
        "The scene has 4 bands.",
    )


def test_a_browser_is_started_with_an_address_that_works_once(project, monkeypatch, serve):
    script = project.folder / "browser"
    script.write_text(f'#!/bin/sh\necho "$1" > {project.folder}/fifo\n')
    script.chmod(0o700)
    os.mkfifo(project.folder / "fifo")
    monkeypatch.setenv("BROWSER", str(script))
    server = serve(project.save(), "--browser")
    ticket = "/" + (project.folder / "fifo").read_text().strip().split("/")[3]
    assert ticket not in server.url
    assert server.url.endswith(ask(server, ticket)[2]["location"])
    assert ask(server, ticket)[0] == 403


def test_what_cannot_be_labelled_is_refused_at_the_start(project, running):
    def refusal(*arguments):
        result = svmap("label", *arguments, "--no-browser", cwd=project.folder)
        assert result.returncode == 1 and "Traceback" not in result.stderr
        return result.stderr

    (project.folder / "text.tif").write_text("no image")
    assert "does not exist" in refusal("b.tif")
    assert "Cannot read" in refusal("text.tif")
    assert not list(project.folder.glob("*.yaml"))
    assert "Cannot use port" in refusal(project.save(), "--port", running.port)
    del project.config["training"]
    assert "saved model" in refusal(project.save(model={"file": "a.tif"}))
