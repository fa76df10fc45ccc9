"""Prompts and replies as blocks of a report. `Markup.format` escapes whatever it is given."""

from collections.abc import Sequence

from markupsafe import Markup

_BOX = Markup(
    '<span style="display:block;white-space:pre-wrap;padding:0.7rem 0.9rem;'
    'border:1px solid var(--rule);border-radius:6px;font:0.85rem/1.6 ui-monospace,monospace">'
    "{}</span>"
)
_MARK = Markup('<mark style="--weight:{:.2f}" title="{:.1%} of the attention">{}</mark>')


def boxed(text: str) -> Markup:
    """Text that keeps its line breaks, and wraps to the width of the page."""
    return _BOX.format(text)


def shaded(pieces: Sequence[str], attention: Sequence[float]) -> Markup:
    """A prompt's tokens, each shaded by the attention that it gets.

    Heads with nothing to read rest on the first token, so that one does not set the scale. The
    shade grows as the square root, which keeps weaker tokens visible beside the strongest.
    """
    most = max(attention[1:], default=0) or 1
    marks = (
        # A line break has no width, and so could show no shade.
        _MARK.format(min(share / most, 1) ** 0.5, share, piece.replace("\n", "↵\n"))
        for piece, share in zip(pieces, attention, strict=True)
    )
    return boxed(Markup().join(marks))
