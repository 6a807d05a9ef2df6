"""The ratios as a bar chart."""

import json

import matplotlib
from matplotlib.figure import Figure

from harness import times


def draw(files, path):
    """Each of the `files` holds, by row, how many times as fast svmap is as each peer."""
    parts = [json.loads(file.read_text()) for file in files if file.exists()]
    ratios = {name: row for part in parts for name, row in part.items()}
    figure = Figure(figsize=(8, 1.2 + 0.45 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    series = {
        "against scikit-learn": ("#9ecae1", -0.2, lambda row: row.get("scikit-learn")),
        "against the fastest peer": ("#08519c", 0.2, lambda row: min(row.values())),
    }
    for label, (color, shift, pick) in series.items():
        found = {at + shift: pick(row) for at, row in enumerate(ratios.values()) if pick(row)}
        bars = axes.barh(list(found), list(found.values()), 0.4, color=color, label=label)
        axes.bar_label(bars, [times(ratio) for ratio in found.values()], padding=3, fontsize=8)
    axes.set(xscale="log", xlim=(1, 1000), xlabel="How many times as fast svmap is")
    axes.set_yticks(range(len(ratios)), list(ratios))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "svmap"}):
        figure.savefig(path, metadata={"Date": None})
