"""What a kernel needs besides the models, in one array: a row of it for each set of rules.

A row holds the rules, the scratch space (only the first row's is used) and the table of quantiles.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from streammahal.arrays import Floats, Ints
from streammahal.compiling.jit import step
from streammahal.core.blocks import Vector, aligned_zeros, padded
from streammahal.core.lanes import LANES, ahead, gather, load, start, store
from streammahal.core.row import Row, row_at
from streammahal.core.state import Rules, Work, rules_at, work_at
from streammahal.core.threshold import quantile_table

_RULES, _ROW, _WORK = (block.offsets()[""] for block in (Rules, Row, Work))


def make_setups(rule_sets: Sequence[Mapping[str, Any]], size: int) -> Floats:
    width = padded(size)
    tables = [quantile_table(rules["alpha"], width) for rules in rule_sets]
    table_start = Rules.length(width) + Row.length(width) + Work.length(width)
    # A row of padding, since the quantiles are read eight at a time.
    setups = aligned_zeros(len(rule_sets), table_start + padded(len(tables[0])) + LANES)
    for setup, rules, table in zip(setups, rule_sets, tables, strict=True):
        setup[table_start : table_start + len(table)] = table
        fields = Rules.records(setup[None, : Rules.length(width)], width)
        for name in Rules.declared():
            Rules.part(fields, name, size)[...] = rules.get(name, 0)
    # The textbook method skips the stages, which leaves each reading as it is.
    row = Row.records(setups[:1, Rules.length(width) :][:, : Row.length(width)], width)
    row["unit"] = row["per_unit"] = row["span"] = 1.0
    return setups


@step
def _after(pointer: Vector, end: tuple[int, ...], width: int) -> Vector:
    following: Vector = ahead(pointer, (end[0] + width * (end[1] + width * end[2])) // 8)
    return following


@step
def open_setup(setups: Floats, rule_set: int, width: int, size: int) -> tuple[Rules, Row, Work, Vector]:
    rules = ahead(start(setups), rule_set * setups.shape[1])
    row = _after(start(setups), _RULES, width)
    work = _after(row, _ROW, width)
    table = ahead(_after(work, _WORK, width), rule_set * setups.shape[1])
    return rules_at(rules, width, size), row_at(row, width, size), work_at(work, width, size), table


@step
def prepare_input(rows: Floats, columns: Ints, work: Work) -> None:
    for j in range(work.width):
        is_given = j < work.size and columns[j] >= 0
        work.places[j], work.lacking[j] = (columns[j] * rows.strides[1], 0.0) if is_given else (0, math.nan)
        work.row[j] = math.nan


@step
def read_row(rows: Floats, i: int, work: Work, reading: Vector) -> None:
    cells = ahead(start(rows), i * (rows.strides[0] >> 3))
    for j in range(0, work.width, LANES):
        store(reading, j, gather(cells, ahead(work.places, j)) + load(work.lacking, j))
