"""Time left, where there is no terminal."""

import sys
import time

from svmap import progress


def test_time_left_does_not_count_the_wait_for_the_first_report(monkeypatch, capsys):
    clock = iter([100, 105, 110, 130])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    report = progress.show_progress("Work")
    for done in (10, 20, 30, 100):
        report(done, 100)
    assert capsys.readouterr().err == "Work: 30%, about 0:00:35 left\n"


def test_a_notebook_gets_a_bar_for_long_work_only(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    progress.show_progress("Quick")(1, 1)
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "_SECONDS_BEFORE_A_BAR", 0)
    report = progress.show_progress("Work")
    time.sleep(0.15)  # The bar is not redrawn more often.
    report(30, 100)
    assert "\rWork:  30% |" in capsys.readouterr().err
