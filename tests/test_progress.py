"""Time left, where there is no terminal."""

from svmap import progress


def test_time_left_does_not_count_the_wait_for_the_first_report(monkeypatch, capsys):
    clock = iter([100, 105, 110, 130])
    monkeypatch.setattr(progress, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    with progress.on_screen() as progress:
        report = progress("Work")
        for done in (10, 20, 30, 100):
            report(done, 100)
    assert capsys.readouterr().err == "Work: 30%, about 0:00:35 left\n"
