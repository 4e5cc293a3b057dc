"""Which letters have a line through them."""

from dataclasses import replace

from llmjobs.documents.pdf.geometry import Box, ByHeight
from llmjobs.documents.pdf.spans import TextLayer, TextSpan


def with_strikes(line: list[TextSpan], layer: TextLayer, rules: ByHeight[Box], strikes: list[Box]) -> list[TextSpan]:
    """The line again, cut into letters wherever a ruled line or a strike-out annotation crosses it."""
    left, right = min(span.box.left for span in line), max(span.box.right for span in line)
    spans = []
    for span in line:
        low, high = span.baseline + 0.15 * span.size, span.baseline + 0.55 * span.size
        # A line that goes on far beyond the text belongs to a table or a chart.
        reach = 4 * span.size
        through = [
            rule
            for rule in {*rules.near(low), *rules.near(high)}
            if low <= rule.middle[1] <= high and rule.left > left - reach and rule.right < right + reach
        ]
        through += [box for box in strikes if box.bottom <= (low + high) / 2 <= box.top]
        through = [box for box in through if box.gap_to(span.box) < 0]
        if not through or span.askew or span.is_table:
            spans.append(span)
            continue
        for letter in layer.letters(span):
            middle = letter.box.middle[0]
            spans.append(replace(letter, struck=any(box.left <= middle <= box.right for box in through)))
    return spans
