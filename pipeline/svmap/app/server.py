"""Start the page's server, and stop it cleanly."""

import contextlib
import os
import signal
import socket
import sys
import threading
import webbrowser
from pathlib import Path
from types import FrameType

import uvicorn
from threadpoolctl import threadpool_limits

from svmap.app.guard import Guard
from svmap.app.routes import create_app
from svmap.errors import InputError
from svmap.labelling.session import Session
from svmap.parallel import share_heap
from svmap.raster.blocks import shrink_cache


class _Server(uvicorn.Server):
    session: Session

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        threading.Thread(target=self.session.close).start()  # It ends the requests that wait.


def serve(config: Path, port: int, browser: bool, threads: int) -> None:
    """Serve a project's page until Ctrl-C."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"Cannot use port {port}: {reason}. Leave out --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    share_heap()
    shrink_cache()
    # svmap's own threads use the cores.
    with listener, threadpool_limits(1), contextlib.closing(Session(config, threads)) as session:
        guard, home = Guard(create_app(session)), f"http://127.0.0.1:{listener.getsockname()[1]}"
        quiet = uvicorn.Config(guard, log_level="error", lifespan="off", ws="none")
        quiet.timeout_graceful_shutdown, quiet.proxy_headers = 2, False
        (server := _Server(quiet)).session = session
        signal.signal(signal.SIGHUP, server.handle_exit)
        print(f"Labelling {config}. Every edit is saved at once, and Ctrl-C stops. Open:")
        print(f"{home}/{guard.secret}/", flush=True)
        if browser:
            address = f"{home}/{guard.issue_ticket()}"
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run([listener])
    sys.stdout.flush()
    os._exit(0)  # Nothing is left to save, so there is no need to wait for a search.
