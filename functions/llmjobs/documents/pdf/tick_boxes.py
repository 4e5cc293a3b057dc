"""Tick boxes that are only drawn, as they are once a form has been printed to PDF."""

from llmjobs.documents.marks import TICKED, UNTICKED
from llmjobs.documents.pdf.annotations import Entry
from llmjobs.documents.pdf.geometry import Box, ByHeight
from llmjobs.documents.pdf.graphics import Graphics
from llmjobs.documents.pdf.spans import TextSpan
from llmjobs.documents.pdf.visibility import Visibility, is_plain

_MOST_BOXES = 400
_PAPER = 200


def drawn_tick_boxes(
    spans: list[TextSpan], fields: list[Box], graphics: Graphics, visibility: Visibility
) -> list[Entry]:
    if not (0 < len(graphics.squares) <= _MOST_BOXES and visibility.can_render):
        return []
    rows: ByHeight[TextSpan] = ByHeight()
    for span in spans:
        rows.add(span.box, span)
    found: dict[Box, bool] = {}
    for box in sorted(graphics.squares, key=lambda box: -box.area):
        x, y = box.middle
        gaps = [span.box.gap_to(box) / span.size for span in rows.near(y) if span.box.bottom <= y <= span.box.top]
        # One with a letter in it needs no mark of ours.
        if not -0.2 < min(gaps, default=3) < 2 or any(other.holds(x, y) for other in (*found, *fields)):
            continue
        reach = box.width * 0.28
        greys = visibility.rendering.greys(visibility.as_stored(Box(x - reach, y - reach, x + reach, y + reach)))
        if greys and (not is_plain(greys) or min(greys) > _PAPER):
            found[box] = not is_plain(greys)
    # An icon has ink in it too, but no plain outline, and no empty ones of its size nearby.
    empty = [box.width for box, is_ticked in found.items() if not is_ticked]
    return [
        Entry(box, TICKED if is_ticked else UNTICKED, is_field=False, is_tick_box=True)
        for box, is_ticked in found.items()
        if graphics.squares[box] or any(abs(box.width - width) < 2 for width in empty)
    ]
