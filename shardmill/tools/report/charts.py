"""Draws charts with Matplotlib as inline SVG. Text stays text, so the browser renders it."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from shardmill.errors import printable
from shardmill.jit import Ints

Series = Mapping[str, Sequence[tuple[int, float]]]

_BINS, _MAX_POINTS, _MAX_DOTS = 32, 500, 30
_COLOURS = ("#3465a4", "#e07b00", "#3a923a", "#c03d3e", "#8d5fd3", "#845b53", "#d684bd", "#17a2b8")
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "shardmill",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": matplotlib.cycler(color=_COLOURS),  # type: ignore[attr-defined]
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color", "axes.labelcolor"), "#555"),
}


def lengths(counts: Ints) -> Markup:
    """Draws a histogram of lengths, where `counts[n]` is the number of examples of `n` tokens."""
    longest = len(counts) - 1
    step = -(-longest // _BINS)
    with _drawing("tokens in an example", "examples") as (axes, drawn):
        edges = np.arange(longest + 0.5, -step + 0.5, -step)[::-1]
        axes.hist(np.arange(len(counts)), edges.tolist(), weights=counts, rwidth=0.9)
        axes.set_xlim(0, longest + 0.5)
        _format_count_axis(axes)
    return drawn[0]


def padding(counts: Ints) -> Markup:
    with _drawing("share of an example that is padding", "examples") as (axes, drawn):
        shares = 1 - np.arange(len(counts)) / (len(counts) - 1)
        axes.hist(shares, 20, range=(0, 1), weights=counts, rwidth=0.9, color=_COLOURS[1])
        axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.set_xlim(0, 1)
        _format_count_axis(axes)
    return drawn[0]


def curves(series: Series) -> Markup:
    """Draws a line for each series. A long series is downsampled by averaging adjacent points."""
    with _drawing("update", "") as (axes, drawn):
        lines = []
        for points in series.values():
            groups = np.array_split(np.array(points, np.float64), min(len(points), _MAX_POINTS))
            steps, values = np.array([group.mean(axis=0) for group in groups]).T
            dots = "o" if len(points) <= _MAX_DOTS else ""
            lines += axes.plot(steps, values, marker=dots, markersize=3, linewidth=1.3)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.set_xlim(left=0)
        axes.grid(axis="y", color="#eee")
        axes.legend(lines, list(map(printable, series)), frameon=False, ncols=1 + len(series) // 5)
    return drawn[0]


def calibration(points: Sequence[tuple[float, float, int]]) -> Markup:
    """Takes each bin's mean probability, its accuracy, and its examples, which set a dot's area."""
    with _drawing("probability of the predicted class", "accuracy") as (axes, drawn):
        chances, accuracies, counts = np.array(points).T
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        axes.scatter(chances, accuracies, 8 + 150 * counts / counts.sum(), clip_on=False, zorder=3)
        axes.set(xlim=(0, 1), ylim=(0, 1))
    return drawn[0]


def _format_count_axis(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))


@contextlib.contextmanager
def _drawing(x_label: str, y_label: str) -> Iterator[tuple[Axes, list[Markup]]]:
    """Yields axes to draw on, and a list that receives the SVG when the block ends."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # Matplotlib warns of missing glyphs, but the browser's fonts draw the text.
        warnings.simplefilter("ignore")
        figure, drawn, svg = Figure((4.6, 2.3), layout="constrained"), list[Markup](), io.StringIO()
        yield figure.subplots(subplot_kw={"xlabel": x_label, "ylabel": y_label}), drawn
        no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(svg, format="svg", metadata=no_metadata, transparent=True)
    drawn.append(Markup(svg.getvalue()[svg.getvalue().index("<svg") :]))
