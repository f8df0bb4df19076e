"""How a server listens, and its limits."""

import dataclasses
import ipaddress

from cuqa_jax.errors import InputError

TOKEN_VARIABLE = "CUQA_TOKEN"
MAX_BODY_BYTES = 1 << 20
MAX_QUESTIONS = 1024
MAX_CONNECTIONS = 1000

_LEAST_TOKEN_CHARACTERS = 16


def is_loopback(host: str) -> bool:
    """No name is looked up, since whoever owns one decides where it points."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclasses.dataclass(frozen=True)
class ServerSettings:
    """Refuses to be made for a server that others could reach without a token.

    Attributes:
        max_queue: So many questions may wait for the model.
        keep_unanswered: Whether the questions of unsure answers are kept in the store.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = dataclasses.field(default=None, repr=False)
    max_queue: int = 8192
    keep_unanswered: bool = False

    def __post_init__(self) -> None:
        if self.port > 65535:
            raise InputError("--port must be at most 65535.")
        if self.max_queue < MAX_QUESTIONS:
            raise InputError(
                f"--max_queue must be at least {MAX_QUESTIONS}, the most questions in a request."
            )
        if self.token is None:
            if not is_loopback(self.host):
                raise InputError(
                    f"Other machines may reach {self.host!r}, so the server needs a token: "
                    f"export {TOKEN_VARIABLE}=$(openssl rand -hex 32)"
                )
        elif len(self.token) < _LEAST_TOKEN_CHARACTERS or not all("!" <= c <= "~" for c in self.token):
            raise InputError(
                f"{TOKEN_VARIABLE} needs {_LEAST_TOKEN_CHARACTERS} or more ASCII characters, without spaces."
            )
