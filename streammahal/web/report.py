"""A finished run as one self-contained page. It holds what the live page would ask the server for."""

from typing import Any

import polars as pl

from streammahal.web.details import incident_details, key_details, key_scores, overall_details
from streammahal.web.history import ENDED_INCIDENTS, SAVED_PLOTS
from streammahal.web.incident_plots import MARGIN
from streammahal.web.monitor import Monitor
from streammahal.web.overview import IncidentTable, overview
from streammahal.web.page import render

MOST_INCIDENTS = 2 * ENDED_INCIDENTS
MOST_KEYS = 5000
# These keep a report small enough to send by mail.
FULL_PLOTS, SHORT_MARGIN = 30, 60
FULL_KEYS = 30
_POINTS_OF_TROUBLED_KEYS, _POINTS_OF_OTHER_KEYS = 100_000, 50_000


def report_html(monitor: Monitor) -> str:
    """Call it when the loop has ended."""
    monitor.finish()
    return render("monitor", monitor.title, report_data(monitor)).decode()


def report_data(monitor: Monitor) -> dict[str, Any]:
    with monitor.lock:
        run, table = overview(monitor, incidents=MOST_INCIDENTS, keys=MOST_KEYS), IncidentTable(monitor)
        plotted = table.frame.sort("is_unresolved", "strength", descending=True).head(SAVED_PLOTS)
        incidents = [
            incident_details(held, MARGIN if rank < FULL_PLOTS else SHORT_MARGIN)
            for rank, held in enumerate(table.held(plotted))
        ]
        troubled = plotted.select(pl.col("name").drop_nulls().unique(maintain_order=True))["name"].to_list()
        by_flags = sorted(run["keys"], key=lambda each: -(each["flags"] or 0))
        names, keys = dict.fromkeys([*troubled, *(each["key"] for each in by_flags)]), []
        for rank, name in enumerate(names):
            points = (
                _POINTS_OF_TROUBLED_KEYS // len(troubled)
                if rank < len(troubled)
                else _POINTS_OF_OTHER_KEYS // (len(names) - len(troubled))
            )
            is_full = rank < FULL_KEYS
            keys.append(
                (
                    name,
                    key_details(monitor, table, name, points)
                    if is_full
                    else key_scores(monitor, name, points),
                )
            )
        return {"run": run, "overall": overall_details(monitor), "incidents": incidents, "keys": keys}
