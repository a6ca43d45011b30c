"""One view and its data as a self-contained HTML page."""

import base64
import gzip
import html
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any, Literal

import msgspec
import numpy as np

View = Literal["monitor", "explore", "figures"]
_MORE_SCRIPTS = {
    "monitor": ["words.js", "axis.js", "charts.js", "lists.js", "status.js", "over_time.js", "details.js"]
}
_MORE_STYLES = {"monitor": ["monitor.css"]}


def render(view: View, title: str, data: object) -> bytes:
    """The page. Users' text reaches it only as packed JSON, which the scripts show as text."""
    page = Template(_static("page.html")).substitute(
        title=html.escape(title),
        style="".join(map(_static, ["style.css", *_MORE_STYLES.get(view, ())])),
        body=_static(f"{view}.html"),
        data=_packed(to_json(data)),
        library=_chart_library(),
        script="".join(map(_static, ["common.js", *_MORE_SCRIPTS.get(view, ()), f"{view}.js"])),
    )
    return page.encode(errors="replace")


def to_json(data: object) -> bytes:
    """Arrays become lists, and NaN becomes null."""
    return msgspec.json.encode(data, enc_hook=_plain)


def _plain(value: Any) -> Any:
    return np.asarray(value).tolist()


def _static(name: str) -> str:
    return (files("streammahal.web") / "static" / name).read_text("utf-8")


@cache
def _chart_library() -> str:
    """Plotly's script, from its own package. It is 4.7 MB as shipped and 1.9 MB packed."""
    return _packed((files("plotly") / "package_data" / "plotly.min.js").read_bytes())


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=4, mtime=0)).decode()
