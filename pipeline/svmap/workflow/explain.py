from svmap.report.explain import run  # noqa: F401
