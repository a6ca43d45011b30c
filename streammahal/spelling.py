"""Names as people type them."""

import re
import unicodedata


def fold(name: str) -> str:
    """A name without what people do not tell apart: letter case, spaces, dashes and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
