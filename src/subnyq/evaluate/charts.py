"""Charts of quality against rate and against time, for the report and as files."""

import re
import warnings
from dataclasses import dataclass
from io import BytesIO

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import Normal
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from subnyq.evaluate.results import Results

METRICS = {"psnr": "PSNR (dB)", "ssim": "SSIM"}
X_AXES = {"rate": "Rate (%)", "time": "Time for one image (s)"}

# Okabe and Ito's colors, which stay distinct under color blindness, without their yellow.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#3b3f46")
_MARKERS = {"o": "●", "s": "■", "^": "▲", "D": "◆", "v": "▼"}
_FIGURE_INCHES = (4.6, 3.1)
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "subnyq",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.edgecolor": "#9aa1ac",
    "grid.color": "#e8eaee",
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), "#566070"),
}


@dataclass(frozen=True)
class Chart:
    """`inline_svg` is for the report, which has its own legend. `files` is keyed by suffix."""

    inline_svg: str
    files: dict[str, bytes]


def get_series_style(index: int) -> tuple[str, str]:
    """Return a method's color, and its marker as a character."""
    return _COLORS[index % len(_COLORS)], list(_MARKERS.values())[index % len(_MARKERS)]


def draw_chart(results: Results, noise: float, metric: str, x_axis: str) -> Chart:
    """Draw one line for each method, through its rates."""
    rates = sorted(results.comparison.rates, key=lambda rate: rate or 1)
    percentages = {rate: 100 * (rate or results.compute_stored_rate(rate)) for rate in rates}
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(_FIGURE_INCHES)
        axes = figure.add_axes(
            (0.15, 0.15, 0.83, 0.82), xlabel=X_AXES[x_axis], ylabel=METRICS[metric]
        )
        for index, label in enumerate(results.labels):
            means = {
                rate: mean for rate in rates if (mean := results.compute_mean(label, rate, noise))
            }
            axes.plot(
                [percentages[rate] if x_axis == "rate" else means[rate].seconds for rate in means],
                [getattr(mean, metric) for mean in means.values()],
                color=get_series_style(index)[0],
                marker=list(_MARKERS)[index % len(_MARKERS)],
                markersize=6,
                markeredgecolor="white",
                markeredgewidth=0.8,
                linewidth=1.6,
                gid=f"series-{index}",
            )
        if x_axis == "time":
            _set_log_scale(axes)
        column_count = max(1, min(4, 48 // (max(map(len, results.labels)) + 5)))
        legend = figure.legend(
            axes.lines,
            results.labels,
            loc="upper left",
            bbox_to_anchor=(0.12, 0),
            ncols=column_count,
            frameon=False,
        )
        legend_box = legend.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
        box = Bbox.union([figure.bbox_inches, legend_box])
        svg = _render(figure, "svg", box)
        # Outlines need no font: publishers reject Type 3, and subsetting TrueType is slow.
        for text in figure.findobj(Text):
            text.set_path_effects([Normal()])
        files = {".svg": svg, ".pdf": _render(figure, "pdf", box)}
    return Chart(_to_inline_svg(svg, f"{METRICS[metric]} against {x_axis}"), files)


def _render(figure: Figure, file_format: str, box: Bbox) -> bytes:
    stream = BytesIO()
    figure.savefig(stream, format=file_format, bbox_inches=box)
    return stream.getvalue()


def _to_inline_svg(content: bytes, description: str) -> str:
    """Crop the legend, and mark each series for highlighting."""
    body = content.decode().partition("</metadata>")[2]
    body = body.replace('<g id="legend_1"', '<g display="none"')
    body = re.sub(r'id="series-(\d+)"', r'data-series="\1"', body)
    body = re.sub(r'<g id="\w+"', "<g", body)  # ids must be unique within a page
    width, height = (72 * size for size in _FIGURE_INCHES)
    return f'<svg viewBox="0 0 {width:g} {height:g}" role="img" aria-label="{description}">{body}'


def _set_log_scale(axes: Axes) -> None:
    low, high = axes.dataLim.intervalx
    if not 0 < low <= high:  # no method has a finite score
        return
    axes.set_xscale("log")
    axes.set_xlim(low / 1.6, high * 1.6)
    axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
