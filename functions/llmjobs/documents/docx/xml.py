"""Word's XML. Names lose their namespaces, so that its strict and usual dialects read alike."""

from collections.abc import Iterator
from functools import lru_cache
from typing import IO
from xml.etree.ElementTree import Element, iterparse


@lru_cache(maxsize=2048)
def _local(name: str) -> str:
    return name.rpartition("}")[2]


def name_of(element: Element) -> str:
    return _local(element.tag)


def attribute(element: Element | None, name: str) -> str | None:
    for key, found in () if element is None else element.items():
        if _local(key) == name:
            return found
    return None


def find(element: Element | None, *path: str) -> Element | None:
    for name in path:
        for child in () if element is None else element:
            if _local(child.tag) == name:
                element = child
                break
        else:
            return None
    return element


def children(element: Element | None, name: str) -> Iterator[Element]:
    return (child for child in (() if element is None else element) if name_of(child) == name)


def value(element: Element | None, *path: str) -> str | None:
    return attribute(find(element, *path), "val")


def is_on(element: Element | None, *path: str) -> bool:
    found = find(element, *path)
    return found is not None and attribute(found, "val") not in ("0", "false", "off")


class XmlStream:
    """A part that is read once from start to end. As a tree, it would take some twenty times its size in memory."""

    def __init__(self, source: IO[bytes]) -> None:
        self._events = iterparse(source, ("start", "end"))
        self.root: Element = next(self._events)[1]
        self._open = [self.root]

    def children(self, parent: Element) -> Iterator[tuple[str, Element]]:
        """Each child with its name, as it starts. Whatever the caller has not read of it by the next is skipped."""
        opened, depth = self._open, len(self._open)
        assert opened[-1] is parent
        for event, element in self._events:
            if event == "start":
                opened.append(element)
                if len(opened) == depth + 1:
                    yield _local(element.tag), element
                continue
            opened.pop()
            if opened:
                del opened[-1][0]
            if element is parent:
                return

    def whole(self, element: Element) -> Element:
        """Read on to the end of the element that has just started, and keep all that is in it."""
        for _, each in self._events:
            if each is element:
                break
        self._open.pop()
        if self._open:
            del self._open[-1][0]
        return element
