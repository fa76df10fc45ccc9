"""The base class of all results, and the figures and HTML reports in which they are shown."""

from interp.reports.figures import add_bars, add_line, colour_of, new_figure
from interp.reports.page import Link, Replies, ReplyCard, Report, Section
from interp.reports.result import Result, load_result
from interp.reports.static_figures import still

__all__ = [
    "Link",
    "Replies",
    "ReplyCard",
    "Report",
    "Result",
    "Section",
    "add_bars",
    "add_line",
    "colour_of",
    "load_result",
    "new_figure",
    "still",
]
