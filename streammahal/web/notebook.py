"""A page inside a notebook's output."""

from html import escape

_STYLE = "width: 100%; height: 900px; border: 0; resize: vertical"


def inline(page: str, caption: str) -> str:
    """The sandbox keeps the page from the notebook. Viewers that drop frames still show the caption."""
    return (
        f"<p>{escape(caption)}</p>"
        f'<iframe title="streammahal report" sandbox="allow-scripts" style="{_STYLE}" '
        f'srcdoc="{escape(page)}"></iframe>'
    )
