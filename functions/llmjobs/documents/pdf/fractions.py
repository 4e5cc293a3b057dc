"""Whether a page may show a stacked fraction, which its text gives as two lines."""

from llmjobs.documents.pdf.geometry import Box, ByHeight
from llmjobs.documents.pdf.spans import TextSpan

# In font sizes, from the bar to each part's baseline. An underline is nearer to its text than any numerator.
_ABOVE, _BELOW = (0.2, 1), (-1.4, -0.5)
_REACH_POINTS = 30


def may_show_fraction(spans: list[TextSpan], rules: ByHeight[Box]) -> bool:
    if not (bars := {bar for span in spans for bar in rules.between(span.baseline - span.size, span.baseline)}):
        return False
    by_baseline = ByHeight[TextSpan]()
    for span in spans:
        by_baseline.add(span.box._replace(bottom=span.baseline, top=span.baseline), span)
    return any(_is_bar(bar, by_baseline) for bar in bars)


def _is_bar(rule: Box, spans: ByHeight[TextSpan]) -> bool:
    """A fraction's bar is as long as the wider of its two parts, and both are centred on it."""
    x, y = rule.middle
    near = [span for span in spans.between(y - _REACH_POINTS, y + _REACH_POINTS) if rule.gap_to(span.box) < 0]
    widths = []
    for low, high in (_ABOVE, _BELOW):
        if not (part := [span for span in near if low <= (span.baseline - y) / max(1, span.size) <= high]):
            return False
        left, right = min(span.box.left for span in part), max(span.box.right for span in part)
        if abs((left + right) / 2 - x) > part[0].size / 4:
            return False
        widths.append(right - left)
    return abs(rule.width - max(widths)) < near[0].size / 2
