"""What a reader does with each column, as the schema and the settings have it."""

import json
from collections.abc import Collection
from functools import cached_property, lru_cache

import numpy as np

from streammahal.arrays import Ints
from streammahal.records.names import is_among
from streammahal.records.scanners.cells import ANY_FEATURE, IGNORED, SPAN, TEXT, TIME_PARTS, UNKNOWN
from streammahal.records.scanners.json import hash_path
from streammahal.records.schema import MAX_NAMES, Schema
from streammahal.records.settings import Needs, RecordSettings, as_names
from streammahal.spelling import fold


class RoleTable(dict[str, int]):
    """Roles by the names that records have."""

    @cached_property
    def by_path(self) -> tuple[Ints, Ints]:
        """For the JSON scanner: the sorted hashes of each name's two spellings, and their roles."""
        roles = {path: role for name, role in self.items() for path in _hashes(name)}
        paths = sorted(roles)
        return np.array(paths, np.int64), np.array([roles[path] for path in paths], np.int64)


class Roles:
    """Puts a schema under a run's settings. The settings may spell a name in another case or spacing."""

    def __init__(self, schema: Schema, settings: RecordSettings, needs: Needs, label: str | None) -> None:
        self.schema, self.settings, self.needs = schema, settings, needs
        texts = dict.fromkeys((*settings.key, *settings.names_from, *needs.texts, *filter(None, [label])))
        self.texts = {name: SPAN - TIME_PARTS - index for index, name in enumerate(texts)}
        self.needs_a_number = bool(settings.names_from) or not needs.counts_records
        required = [self.texts[name] for name in (*settings.key, *settings.names_from)]
        self.required = np.array(required + [ANY_FEATURE] * self.needs_a_number, np.int64)
        # With one reading a record, --features and --exclude choose among the readings' names.
        self._exclude = () if settings.names_from else settings.exclude
        self.chosen = (settings.values_from,) if settings.values_from else settings.features or needs.numbers
        if time := as_names(settings.time):
            schema.time, schema.time_template = time, " ".join(["{}"] * len(time))
        elif any(is_among(name, self._exclude) for name in schema.time):
            schema.time = ()
        for name in self.chosen or ():
            schema.left_out.pop(name, None)
        taken = {fold(name) for name in (*texts, *time)}
        features = [name for name in self.chosen or schema.features if fold(name) not in taken]
        excluded = [name for name in features if is_among(name, self._exclude)]
        schema.left_out.update(dict.fromkeys(excluded, "excluded"))
        # Open windows know a field by its place, so there an excluded one stays, with no values.
        schema.features = (
            features if needs.counts_records else [each for each in features if each not in excluded]
        )
        self.unmet = dict.fromkeys((*texts, *time, *(self.chosen or ()), *self._exclude))
        """Names in the settings that no column has had so far."""
        self.own_names: dict[str, str] = {}
        """The schema's name for each name that has been met."""
        self._by_fold = {fold(name): name for name in (*(self.chosen or ()), *time, *texts)}
        self._roles: dict[str, int] = {}
        self._table: RoleTable | None = None
        self._misses = 0
        self.changes = 0
        """Counts the changes to the features and the time."""

    @property
    def table(self) -> RoleTable:
        """For the scanners. A name that it lacks only costs time."""
        if self._table is None:
            self._table = RoleTable({name: self[own] for name, own in self.own_names.items()})
            self._misses = 0
        return self._table

    def meet_header(self, header: Collection[str]) -> set[str]:
        """What an earlier file or run knew under another spelling keeps its name."""
        stored = (*self.schema.left_out, *self.schema.time, *self.schema.features)
        self._by_fold = {fold(name): name for name in stored} | self._by_fold
        return {self.meet(name, header) for name in header}

    def meet(self, name: str, siblings: Collection[str]) -> str:
        """The schema's name for a record's field."""
        own = self.own_names.get(name) or self._match(name, siblings)
        if self._table is not None and self._table.get(name) != self[own]:
            # Making the table anew for each of ever more names would take quadratic time.
            self._misses += 1
            if self._misses > len(self._table) // 8:
                self._table = None
        return own

    def __getitem__(self, own: str) -> int:
        if own in self._roles:
            return self._roles[own]
        if (role := self._look_up(own)) != UNKNOWN:
            self._roles[own] = role
        return role

    def refresh(self, own: str) -> None:
        """After the schema has changed for this column."""
        before, role = self._roles.pop(own, UNKNOWN), self[own]
        self.changes += before != role and not SPAN < min(before, role) <= max(before, role) < 0
        if before not in (role, UNKNOWN):
            self._table = None

    def _match(self, name: str, siblings: Collection[str]) -> str:
        own = self._by_fold.get(fold(name), name)
        own = name if own in siblings else own
        self.unmet.pop(own, None)
        for pattern in self._exclude:
            if is_among(name, [pattern]) and (pattern == name or pattern not in siblings):
                self.unmet.pop(pattern, None)
                self.schema.leave_out(own, "excluded")
                self.refresh(own)
        if len(self.own_names) < MAX_NAMES or self[own] != UNKNOWN:
            self.own_names[name] = own
        return own

    def _look_up(self, own: str) -> int:
        schema, kind = self.schema, self.schema.left_out.get(own)
        if own in self.texts:
            return self.texts[own]
        if own in schema.time:
            return SPAN - schema.time.index(own)
        if kind is None and own in schema.features:
            return schema.features.index(own)
        if kind == "text":
            return UNKNOWN if own in schema.doubts else TEXT
        return UNKNOWN if kind in (None, "empty so far") else IGNORED


@lru_cache(maxsize=1 << 15)
def _hashes(name: str) -> set[int]:
    spellings = json.dumps(name), json.dumps(name, ensure_ascii=False)
    return {hash_path(each[1:-1].encode(errors="surrogatepass")) for each in spellings}
