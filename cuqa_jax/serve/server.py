"""Runs the server until it is told to stop."""

import logging
import socket
from collections.abc import Callable

import uvicorn

from cuqa_jax import progress
from cuqa_jax.errors import InputError
from cuqa_jax.qa import QA
from cuqa_jax.serve.app import create_app
from cuqa_jax.serve.service import Service
from cuqa_jax.serve.settings import MAX_CONNECTIONS, ServerSettings

_SECONDS_TO_FINISH = 30
# Longer than clients and proxies keep an idle connection, so that none sends on one that is closing.
_KEEP_ALIVE_SECONDS = 75


def _bind(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise InputError(f"The server cannot listen on {host}, port {port}: {error.strerror}.") from error
    return listener


def serve(qa: QA, settings: ServerSettings, on_ready: Callable[[str], None]) -> None:
    """Accepts no connection until the shapes are compiled, and then calls `on_ready` with its URL."""
    qa.log()  # a mistyped store and a taken port both fail before the model loads
    with _bind(settings.host, settings.port) as listener:
        logging.getLogger(__name__).info("Loading the model and compiling its shapes.")
        logging.getLogger(progress.__name__).setLevel(logging.WARNING)  # a slow batch is no news here
        config = uvicorn.Config(
            create_app(Service(qa, settings)),
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        listener.listen()
        host, port = listener.getsockname()[:2]
        on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        uvicorn.Server(config).run([listener])
