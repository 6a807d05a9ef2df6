"""Headless Chromium."""

import os
import subprocess

_QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"


def rendered(page, script, scratch):
    """The page's DOM once it has loaded and run `script`."""
    probed = scratch / "probed.html"
    probed.write_text(
        f"{page.read_text('utf-8')}<script>onload = () => {{ {script} }}</script>", "utf-8"
    )
    command = ["chromium", "--headless", *_QUIET.split(), "--disable-component-update"]
    command += ["--no-sandbox"] if os.geteuid() == 0 else []
    command += [f"--user-data-dir={scratch / 'profile'}", "--dump-dom", probed.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
