"""Where the live page is served."""

from typing import Annotated
from urllib.parse import urlsplit

from streammahal.errors import SettingsError
from streammahal.settings import Settings, about


class WebSettings(Settings, frozen=True):
    """Live page"""

    serve: (
        Annotated[
            int | str,
            about(
                "Serve the live page, /metrics and /health; on loopback unless a host is given.",
                metavar="[HOST:]PORT",
            ),
        ]
        | None
    ) = None


def parse_address(address: int | str) -> tuple[str, int]:
    """The host and port in `8080`, `0.0.0.0:8080` or `[::1]:8080`."""
    text = str(address).strip()
    try:
        parts = urlsplit(f"//{text}" if ":" in text else f"//:{text}")
        if parts.port is not None:
            return parts.hostname or "127.0.0.1", parts.port
    except ValueError:
        pass
    raise SettingsError(f"--serve {text!r}: expected a port up to 65535, as in 8080 or 0.0.0.0:8080.")
