"""Whether a page may show a redline's insertions, which its text cannot tell from the rest."""

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents.pdf.graphics import Graphics
from llmjobs.documents.pdf.spans import TextSpan
from llmjobs.documents.pdf.visibility import Visibility

# Between a colour's strongest and weakest part, of 255. Less is a grey.
_LEAST_COLOUR = 60


def may_show_insertions(
    page: pypdfium2.PdfPage, spans: list[TextSpan], graphics: Graphics, visibility: Visibility
) -> bool:
    """Colour or underlining alone is common, and counts only on a page that also strikes text out."""
    signs_needed = 1 if any(span.struck for span in spans) else 2
    return any(
        not span.struck
        and _is_coloured(span, graphics) + _is_underlined(span, graphics) >= signs_needed
        and not raw.FPDFLink_GetLinkAtPoint(page, *visibility.as_stored(span.box).middle)
        for span in spans
    )


def _is_coloured(span: TextSpan, graphics: Graphics) -> bool:
    paint = graphics.paints.get(span.source)
    return bool(paint and paint.colour and max(paint.colour) - min(paint.colour) >= _LEAST_COLOUR)


def _is_underlined(span: TextSpan, graphics: Graphics) -> bool:
    low = span.baseline - 0.25 * span.size
    rules = graphics.rules.between(low, span.baseline)
    return any(low <= rule.middle[1] <= span.baseline and rule.gap_to(span.box) < 0 for rule in rules)
