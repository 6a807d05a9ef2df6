from svmap.workflow.standalone import Run

svmap_run = Run(workflow, globals().get("DEFAULT_CONFIG"))
svmap_project = svmap_run.project


workdir: svmap_run.workdir


include: "Snakefile"


rule results:
    default_target: True
    input:
        rules.all.input,


onstart:
    svmap_run.on_start(jobs)


onsuccess:
    svmap_run.on_success()


onerror:
    svmap_run.on_error()
