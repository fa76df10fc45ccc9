"""The size and resolution of a figure that is saved as a file."""

from dataclasses import dataclass
from numbers import Real

import plotly.graph_objects as go

from interp.errors import InterpError

PIXELS_AN_INCH = 100
"""The scale from an interactive figure's pixels to inches, and the default resolution."""
_WIDTH, _MOST_PIXELS = 8.6, 100_000_000
_INCHES = (1, 50, "inches")
_LIMITS = {"width": _INCHES, "height": _INCHES, "dpi": (30, 2400, "dots an inch")}


@dataclass(frozen=True)
class FigureSize:
    """A width and height in inches and a resolution. None stands for the default."""

    width: float | None = None
    height: float | None = None
    dpi: float | None = None

    def __post_init__(self) -> None:
        for name, (least, most, unit) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, Real) and least <= float(value) <= most
            ):
                raise InterpError(
                    f"A figure's {name} is a number of {unit} from {least} to {most}, "
                    f"not {value!r}."
                )

    def of(self, figure: go.Figure) -> tuple[float, float, float]:
        """The width, height and resolution for this figure, with the defaults filled in."""
        width, dpi = self.width or _WIDTH, self.dpi or PIXELS_AN_INCH
        height = self.height or (figure.layout.height or 400) / PIXELS_AN_INCH
        if width * height * dpi**2 > _MOST_PIXELS:
            raise InterpError(
                f"A figure of {width:g} by {height:g} inches at {dpi:g} dpi has more than "
                f"{_MOST_PIXELS:,} pixels. Lower the dpi or the size."
            )
        return width, height, dpi


DEFAULT_SIZE = FigureSize()
