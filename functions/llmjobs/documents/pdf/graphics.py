"""What a page paints, in order: where its pictures, shapes and ruled lines are, and how each text is painted."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from llmjobs.documents.pdf.geometry import Box, ByHeight, Matrix

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)
_RULE_POINTS = 3
# A path of more segments is a drawing, not a set of ruled lines.
_RULE_SEGMENTS = 1000
_TICK_BOX_POINTS = (6, 21)
# A cell often clips the very edge of its letters.
_CLIP_SLACK = 2
_CLIP_SEGMENTS = 32
_UNPAINTED = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)
_LAYER = "OC\0".encode("utf-16-le")


class Shape(NamedTuple):
    order: int
    box: Box
    # None for a picture or a gradient.
    colour: Colour | None


class Paint(NamedTuple):
    order: int
    # None for text that is not painted at all, such as that which OCR lays over a scan.
    colour: Colour | None
    # It is in a layer, which may be switched off.
    layered: bool
    # It reaches beyond a clipping path.
    clipped: bool


class Graphics:
    def __init__(self, page: pypdfium2.PdfPage, turn: Matrix) -> None:
        self.pictures: list[Box] = []
        self.picture_pixels = 0
        self.curve_segments = 0
        self.shapes: ByHeight[Shape] = ByHeight()
        # The ruled lines that run across, and those that run down.
        self.rules: ByHeight[Box] = ByHeight()
        self.uprights: list[Box] = []
        # Whatever has the size of a tick box, and whether it is a plain outline.
        self.squares: dict[Box, bool] = {}
        # By the address of each text object.
        self.paints: dict[int, Paint] = {}
        # Where the last object of the page itself, which may hold others, comes in the order.
        self.last_began_at = self._order = 0
        self._numbers = [ctypes.c_float() for _ in range(4)]
        self._whole_numbers = [ctypes.c_uint() for _ in range(4)]
        for index in range(raw.FPDFPage_CountObjects(page)):
            self.last_began_at = self._order
            self._add(raw.FPDFPage_GetObject(page, index), turn, [], layered=False)

    def cover(self, box: Box) -> None:
        """Something that lies on top of the page, such as an annotation."""
        self.shapes.add(box, Shape(self._order + 1, box, None))

    def _add(self, item: Any, outer: Matrix, clips: list[Box], *, layered: bool) -> None:
        self._order += 1
        kind = raw.FPDFPageObj_GetType(item)
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            mode = raw.FPDFTextObj_GetTextRenderMode(item)
            colour = None if mode in _UNPAINTED else self._colour(item, stroke=mode == raw.FPDF_TEXTRENDERMODE_STROKE)
            clipped = self._reaches_beyond(item, outer, clips + self._clips(item, outer))
            paint = Paint(self._order, colour, layered or _is_layered(item), clipped)
            self.paints[ctypes.addressof(item.contents)] = paint
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            inner, layered = _matrix(item).then(outer), layered or _is_layered(item)
            clips = clips + self._clips(item, outer)
            for index in range(raw.FPDFFormObj_CountObjects(item)):
                self._add(raw.FPDFFormObj_GetObject(item, index), inner, clips, layered=layered)
        elif raw.FPDFPageObj_GetBounds(item, *self._numbers):
            box = outer.box(*(each.value for each in self._numbers))
            if kind == raw.FPDF_PAGEOBJ_PATH:
                self._add_path(item, box, outer)
                return
            self.shapes.add(box, Shape(self._order, box, None))
            if kind == raw.FPDF_PAGEOBJ_IMAGE:
                width, height = self._whole_numbers[:2]
                raw.FPDFImageObj_GetImagePixelSize(item, width, height)
                self.picture_pixels += width.value * height.value
                self.pictures.append(box)

    def _clips(self, item: Any, outer: Matrix) -> list[Box]:
        """Around each of its clipping paths. Of a long path only the start is read, which errs towards suspicion."""
        clip, boxes = raw.FPDFPageObj_GetClipPath(item), []
        x, y = self._numbers[:2]
        for path in range(raw.FPDFClipPath_CountPaths(clip)):
            points = []
            for index in range(min(_CLIP_SEGMENTS, raw.FPDFClipPath_CountPathSegments(clip, path))):
                raw.FPDFPathSegment_GetPoint(raw.FPDFClipPath_GetPathSegment(clip, path, index), x, y)
                points.append(outer.point(x.value, y.value))
            boxes += [Box.around(points)] if points else []
        return boxes

    def _reaches_beyond(self, item: Any, outer: Matrix, clips: list[Box]) -> bool:
        if not clips or not raw.FPDFPageObj_GetBounds(item, *self._numbers):
            return False
        box = outer.box(*(each.value for each in self._numbers))
        return any(
            max(clip.left - box.left, clip.bottom - box.bottom, box.right - clip.right, box.top - clip.top)
            > _CLIP_SLACK
            for clip in clips
        )

    def _add_path(self, path: Any, box: Box, outer: Matrix) -> None:
        filled, stroked = ctypes.c_int(), ctypes.c_int()
        raw.FPDFPath_GetDrawMode(path, filled, stroked)
        if (colour := self._colour(path, stroke=not filled.value)) is None:
            return
        segments = raw.FPDFPath_CountSegments(path)
        if segments > 5:
            self.curve_segments += segments
        if filled.value and min(box.width, box.height) > _RULE_POINTS:
            self.shapes.add(box, Shape(self._order, box, colour))
        if _TICK_BOX_POINTS[0] < box.width < _TICK_BOX_POINTS[1] and abs(box.width - box.height) < 1 and segments > 3:
            self.squares[box] = self.squares.get(box) or (bool(stroked.value) and segments <= 5)
            return
        if stroked.value and filled.value:
            colour = self._colour(path, stroke=True)
        if colour in (WHITE, None):
            return
        if min(box.width, box.height) <= _RULE_POINTS:
            parts = [box]
        elif segments <= _RULE_SEGMENTS and (stroked.value or segments > 5):
            parts = list(self._parts(path, segments, _matrix(path).then(outer), stroked=bool(stroked.value)))
        else:
            return
        for part in parts:
            if part.height <= _RULE_POINTS and part.width > max(1, 2 * part.height):
                self.rules.add(part, part)
            elif part.width <= _RULE_POINTS and part.height > 2 * _RULE_POINTS:
                self.uprights.append(part)

    def _parts(self, path: Any, segments: int, matrix: Matrix, *, stroked: bool) -> Iterator[Box]:
        """Around each straight stroke, or each figure that is filled."""
        points: list[tuple[float, float]] = []
        x, y = self._numbers[:2]
        for index in range(segments):
            segment = raw.FPDFPath_GetPathSegment(path, index)
            kind = raw.FPDFPathSegment_GetType(segment)
            if points and kind == raw.FPDF_SEGMENT_MOVETO:
                yield from () if stroked else [Box.around(points)]
                points = []
            raw.FPDFPathSegment_GetPoint(segment, x, y)
            points.append(matrix.point(x.value, y.value))
            if stroked and kind == raw.FPDF_SEGMENT_LINETO:
                yield Box.around(points[-2:])
        if points and not stroked:
            yield Box.around(points)

    def _colour(self, item: Any, *, stroke: bool) -> Colour | None:
        red, green, blue, alpha = self._whole_numbers
        if not (raw.FPDFPageObj_GetStrokeColor if stroke else raw.FPDFPageObj_GetFillColor)(item, *self._whole_numbers):
            return (0, 0, 0)
        return (red.value, green.value, blue.value) if alpha.value else None


def _matrix(item: Any) -> Matrix:
    matrix = raw.FS_MATRIX()
    raw.FPDFPageObj_GetMatrix(item, matrix)
    return Matrix(matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f)


def _is_layered(item: Any) -> bool:
    for index in range(raw.FPDFPageObj_CountMarks(item)):
        name = (raw.FPDF_WCHAR * 3)()
        raw.FPDFPageObjMark_GetName(raw.FPDFPageObj_GetMark(item, index), name, len(_LAYER), ctypes.c_ulong())
        if bytes(name) == _LAYER:
            return True
    return False
