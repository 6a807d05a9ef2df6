"""Real dask scheduler and worker processes on loopback, and Snakemake's remote jobs."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client

from basecase import TRUTH, image, read_map, svmap
from svmap.errors import InputError
from svmap.maps import cluster as clusters


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def cluster(tmp_path):
    """A client, and the processes of its two workers."""
    address = free_address()
    environment = os.environ | {
        "PYTHONPATH": f"{Path(__file__).parent}:{Path(__file__).parents[1]}"
    }
    with contextlib.ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(
                subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        start("scheduler", "--host", address)
        options = "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny"
        workers = [start("worker", address, *options) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        yield client, workers


def tiles_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_a_cluster_makes_the_same_maps_even_when_a_worker_is_killed(project, cluster):
    client, workers = cluster
    address = client.scheduler.address
    project.target(image(np.random.default_rng(0).integers(1, 4, (200, 200)), noise=600))
    expected = project.run().map("b")

    result = svmap(
        "classify",
        "out/model.npz",
        "a.tif",
        "b.tif",
        "-o",
        "remote",
        "--scheduler",
        address,
        cwd=project.folder,
    )
    assert result.returncode == 0, result.stderr
    np.testing.assert_array_equal(read_map(project.folder / "remote/b.tif"), expected)
    before = tiles_done(client)
    assert sum(before.values()) >= 3

    (project.output / "maps/b.tif").unlink()
    config = project.save(compute={"scheduler": address, "tile": 8}, maps={"scenes": "b"})
    with subprocess.Popen([sys.executable, "-m", "svmap.cli", "run", config]) as run:
        while min(count - before[worker] for worker, count in tiles_done(client).items()) < 20:
            assert run.poll() is None
            time.sleep(0.01)
        workers[0].kill()
        assert not (project.output / "maps/b.tif").exists()
    assert run.returncode == 0
    np.testing.assert_array_equal(project.map("b"), expected)


def identify(shared, item):
    time.sleep(0.02)
    shared.setdefault("copy", os.urandom(8))
    return os.getpid(), shared["copy"]


def test_the_model_travels_to_each_worker_once(cluster):
    workers = clusters.Cluster(cluster[0], {"model": bytes(1000)})
    seen = [found for _ in range(2) for found in workers.map(identify, range(40))]
    assert len(seen) == 80
    assert len(set(seen)) == len({pid for pid, _ in seen}) == 2


def test_the_loss_of_the_last_worker_is_reported(cluster, monkeypatch, capsys):
    monkeypatch.setattr(clusters, "_SECONDS_WITHOUT_WORKERS", 2)
    client, workers = cluster
    results = clusters.Cluster(client, {}).map(identify, range(1000))
    next(results)
    for worker in workers:
        worker.kill()
    with pytest.raises(InputError, match="has lost all its workers"):
        list(results)
    assert "Waiting for a worker" in capsys.readouterr().err


def test_an_unreachable_scheduler(project, monkeypatch):
    monkeypatch.setattr(clusters, "_CONNECT_SECONDS", 0.5)
    address = free_address()
    assert f"No dask scheduler answers at {address}" in project.refusal(
        compute={"scheduler": address}
    )
    assert not (project.output / "model.npz").exists()  # It was refused before the search.
    with pytest.raises(InputError, match="No dask scheduler"):
        clusters.connect("nonsense://x")


def test_jobs_run_through_a_cluster_executor(project):
    """As with Slurm, each job reads the Snakefile again in a process of its own."""
    submit = project.folder / "submit"
    submit.write_text('#!/bin/sh\ngrep properties "$1" >>"$0.jobs"\nsh "$1" >/dev/null 2>&1\n')
    submit.chmod(0o755)
    options = "--executor", "cluster-sync", "--cluster-sync-submit-cmd", submit, "--jobs", 1
    result = svmap("run", project.save(), "--", *options, "--seconds-between-status-checks", 1)
    assert result.returncode == 0, result.stderr
    lines = (project.folder / "submit.jobs").read_text().splitlines()
    jobs = {job["rule"]: job for job in (json.loads(line.split("=", 1)[1]) for line in lines)}
    assert (jobs["tune"]["threads"], len(jobs)) == (8, 6)
    assert all(job["resources"]["mem_mb"] >= 1000 for job in jobs.values())
    np.testing.assert_array_equal(project.map(), TRUTH)
