"""Boxes on a page, in points, with y upwards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
_BAND_POINTS = 16
_MOST_BANDS = 1000


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    @classmethod
    def around(cls, points: Iterable[tuple[float, float]]) -> "Box":
        xs, ys = zip(*points, strict=True)
        return cls(min(xs), min(ys), max(xs), max(ys))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def middle(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.bottom + self.top) / 2

    def holds(self, x: float, y: float) -> bool:
        return self.left <= x <= self.right and self.bottom <= y <= self.top

    def gap_to(self, other: "Box") -> float:
        """Sideways. It is negative where they overlap."""
        return max(other.left - self.right, self.left - other.right)

    def shared_area(self, other: "Box") -> float:
        width = min(self.right, other.right) - max(self.left, other.left)
        return max(0, width) * max(0, min(self.top, other.top) - max(self.bottom, other.bottom))


class Matrix(NamedTuple):
    a: float = 1
    b: float = 0
    c: float = 0
    d: float = 1
    e: float = 0
    f: float = 0

    def point(self, x: float, y: float) -> tuple[float, float]:
        return self.a * x + self.c * y + self.e, self.b * x + self.d * y + self.f

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        if self == UNCHANGED and left <= right and bottom <= top:
            return Box(left, bottom, right, top)
        return Box.around(self.point(x, y) for x in (left, right) for y in (bottom, top))

    def then(self, outer: "Matrix") -> "Matrix":
        turn = outer._replace(e=0, f=0)
        return Matrix(*turn.point(self.a, self.b), *turn.point(self.c, self.d), *outer.point(self.e, self.f))


UNCHANGED = Matrix()
# Each turns text that runs right, up, left or down so that it runs right.
TURNS = (UNCHANGED, Matrix(0, -1, 1, 0), Matrix(-1, 0, 0, -1), Matrix(0, 1, -1, 0))


class ByHeight(Generic[Item]):
    """Finds what lies at a height without going through all that is on the page."""

    def __init__(self) -> None:
        self._bands: dict[float, list[Item]] = defaultdict(list)

    def add(self, box: Box, item: Item) -> None:
        first = box.bottom // _BAND_POINTS
        for step in range(int(min(_MOST_BANDS, box.top // _BAND_POINTS - first)) + 1):
            self._bands[first + step].append(item)

    def near(self, y: float) -> list[Item]:
        """All that lie at this height, and some that are close to it, in the order in which they were added."""
        return self._bands.get(y // _BAND_POINTS, [])

    def between(self, low: float, high: float) -> Iterator[Item]:
        """As `near`, for a range of heights. Some may come twice."""
        for step in range(int(min(_MOST_BANDS, high // _BAND_POINTS - low // _BAND_POINTS)) + 1):
            yield from self.near(low + step * _BAND_POINTS)
