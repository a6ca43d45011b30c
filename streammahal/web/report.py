"""A finished run as one self-contained page."""

from streammahal.web.monitor import Monitor
from streammahal.web.page import render
from streammahal.web.views import report_view


def report_html(monitor: Monitor) -> str:
    """Call it when the loop has ended."""
    monitor.finish()
    return render("monitor", monitor.title, report_view(monitor)).decode()
