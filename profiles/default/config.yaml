# svmap locks the output folder itself, and keeps its own record of what each job was made from.
nolock: true
rerun-incomplete: true
rerun-triggers: [mtime]
