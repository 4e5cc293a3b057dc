"""Text that is in a page but cannot be seen on it: unpainted, white on white, covered, clipped or switched off.

The way it is painted makes text suspect, and a rendering of the page decides. Most pages need none.
"""

from functools import cached_property

import pypdfium2

from llmjobs.documents.pdf.geometry import TURNS, Box
from llmjobs.documents.pdf.graphics import WHITE, Graphics
from llmjobs.documents.pdf.spans import TextLayer, TextSpan

# Of 255.
_LEAST_CONTRAST = 12
_RENDERED_PIXELS = 2_000_000
# More might not fit in the parser's memory once they are unpacked.
_PICTURE_PIXELS = 6_000_000


def is_plain(greys: bytes) -> bool:
    return not greys or max(greys) - min(greys) < _LEAST_CONTRAST


class Rendering:
    """The page in greys."""

    def __init__(self, page: pypdfium2.PdfPage) -> None:
        self._page = page
        self.scale = min(2, (_RENDERED_PIXELS / max(1, page.get_width() * page.get_height())) ** 0.5)
        bitmap = page.render(scale=self.scale, grayscale=True, may_draw_forms=False)
        self._pixels, self._stride = bytes(bitmap.buffer), bitmap.stride
        self._width, self._height = bitmap.width, bitmap.height
        self._place = bitmap.get_posconv(page).to_bitmap

    def greys(self, box: Box) -> bytes:
        area = Box.around([self._place(box.left, box.bottom), self._place(box.right, box.top)])
        left, right = max(0, int(area.left) - 1), min(self._width, int(area.right) + 1)
        rows = range(max(0, int(area.bottom) - 1), min(self._height, int(area.top) + 1))
        return b"".join(self._pixels[row * self._stride + left : row * self._stride + right] for row in rows)

    def strokes(self) -> float:
        """How often ink begins, along lines a point apart. A letter of running text makes about ten."""
        return float(self._pixels.translate(bytes(grey < 160 for grey in range(256))).count(b"\0\1") / self.scale)


class Visibility:
    def __init__(self, page: pypdfium2.PdfPage, layer: TextLayer, graphics: Graphics) -> None:
        self._page, self._layer, self._graphics = page, layer, graphics
        self.area = layer.turn.box(*page.get_bbox())
        self.can_render = graphics.picture_pixels <= _PICTURE_PIXELS
        self.found_hidden = False
        # Suspect text was kept, as no rendering could decide.
        self.kept_suspect = False

    @cached_property
    def rendering(self) -> Rendering:
        return Rendering(self._page)

    def as_stored(self, box: Box) -> Box:
        return TURNS[-TURNS.index(self._layer.turn)].box(*box)

    def seen(self, span: TextSpan) -> list[TextSpan]:
        """What a reader sees of the span."""
        kept = self._seen(span)
        self.found_hidden |= sum(len(each.text.replace(" ", "")) for each in kept) < len(span.text.replace(" ", ""))
        return kept

    def _seen(self, span: TextSpan) -> list[TextSpan]:
        area, box = self.area, span.box
        if box.gap_to(area) > 0 or box.top < area.bottom or box.bottom > area.top:
            return []
        if (paint := self._graphics.paints.get(span.source)) is None:
            return [span]
        x, y = box.middle
        shapes = [each for each in self._graphics.shapes.near(y) if each.box.bottom <= y <= each.box.top]
        beneath = [each for each in shapes if each.box.left <= x <= each.box.right]
        if paint.colour is None:
            span.painted = False
            if any(each.colour is None for each in beneath):
                return [span]
        backdrop = next((each.colour for each in reversed(beneath) if each.order < paint.order), WHITE)
        blends_in = paint.colour is None or (
            backdrop is not None
            and all(abs(a - b) < _LEAST_CONTRAST for a, b in zip(paint.colour, backdrop, strict=True))
        )
        is_covered = any(each.order > paint.order and each.box.gap_to(box) < 0 for each in shapes)
        if not (blends_in or is_covered or paint.layered or paint.clipped):
            return [span]
        # A font that the file lacks may be missing here too, and its text would then seem to be unpainted.
        lacks_font = span.painted and max(span.text) > "\u2122" and not self._layer.has_own_font(span)
        if lacks_font or not self.can_render:
            self.kept_suspect = True
            return [span]
        return self._where_drawn(span)

    def _where_drawn(self, span: TextSpan) -> list[TextSpan]:
        kept, changed = [], False
        for word in self._layer.words(span):
            start = word.start or 0
            drawn = sum(
                not is_plain(self.rendering.greys(self._layer.ink_box(start + n))) for n in range(len(word.text))
            )
            # The edge of what covers a word may cross its first or last letter.
            if drawn * 2 > len(word.text) or (drawn and not span.painted):
                kept.append(word)
            else:
                changed = True
        return kept if changed else [span]
