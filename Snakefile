# snakemake --cores all                          runs the demo
# snakemake --cores all --configfile my.yaml     runs your project
from importlib.resources import files
from pathlib import Path

DEFAULT_CONFIG = Path(workflow.basedir) / "configs" / "demo.yaml"


include: str(files("svmap.workflow") / "standalone.smk")


rule project:
    default_target: True
    input:
        rules.all.input,
