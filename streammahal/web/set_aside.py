"""Why records were set aside, counted by kind."""

import re
from collections import Counter
from dataclasses import dataclass

from streammahal.records.batch import Batch
from streammahal.records.text import printable

MOST_KINDS = 20
_PARTICULARS = re.compile(r"""'[^']*'|"[^"]*"|\b\d[\d,.]*""")
_LONGEST = 200


@dataclass
class Kind:
    count: int = 0
    reason: str = ""
    """That of the latest record of this kind."""
    place: str = ""


class SetAside:
    """Reasons that differ only in their numbers and quoted values are of one kind."""

    def __init__(self) -> None:
        self.kinds: dict[str, Kind] = {}

    def add(self, batch: Batch) -> None:
        latest = {reject.reason: reject.position for reject in batch.rejects}
        where = "row" if batch.origin is None else "{}[{}] offset".format(*batch.origin)
        for reason, count in Counter(reject.reason for reject in batch.rejects).items():
            pattern = _PARTICULARS.sub("", reason[:_LONGEST])
            if pattern in self.kinds or len(self.kinds) < MOST_KINDS:
                kind = self.kinds.setdefault(pattern, Kind())
                kind.count += count
                kind.reason, kind.place = printable(reason[:_LONGEST]), f"{where} {latest[reason]}"
