"""matplotlib's SVG, restated so that it can also stand inside a page."""

from collections.abc import Mapping
from typing import NamedTuple
from xml.etree import ElementTree

NAMESPACE = "http://www.w3.org/2000/svg"
XLINK = "http://www.w3.org/1999/xlink"
ROOT = {
    "xmlns": NAMESPACE,
    "xmlns:xlink": XLINK,
    "font-family": "system-ui, sans-serif",
    "stroke-linejoin": "round",
}


class Window(NamedTuple):
    """A part of a picture, in inches from its top left corner."""

    left: float
    top: float
    width: float
    height: float


def embeddable(document: bytes, title: str) -> bytes:
    root = _restated(document)
    _drop_group_ids(root)
    root.attrib |= ROOT | {"role": "img", "aria-label": title}
    return ElementTree.tostring(root, encoding="utf-8")


def pieces(document: bytes, windows: Mapping[str, Window]) -> list[str]:
    """An SVG for each group that `windows` names, to stand in one page. The first also takes all else."""
    first = _restated(document)
    [figure] = first.findall("g")
    roots = [first]
    for name in list(windows)[1:]:
        [group] = figure.findall(f"g[@id='{name}']")
        figure.remove(group)
        roots.append(ElementTree.Element("svg"))
        roots[-1].append(group)
    for root, window in zip(roots, windows.values(), strict=True):
        _drop_group_ids(root)
        points = [f"{inches * 72:.1f}" for inches in window]
        root.attrib = ROOT | {"viewBox": " ".join(points), "width": f"{points[2]}pt", "height": f"{points[3]}pt"}
    return [ElementTree.tostring(root, encoding="unicode") for root in roots]


def _drop_group_ids(root: ElementTree.Element) -> None:
    """Groups are numbered from 1 in each chart, and nothing refers to them."""
    for group in root.iter("g"):
        group.attrib.pop("id", None)


def _restated(document: bytes) -> ElementTree.Element:
    """Styles become attributes, which a strict Content-Security-Policy allows; fonts are the viewer's."""
    root = ElementTree.fromstring(document)
    # These hold the document's style sheet.
    for element in root.findall(f"{{{NAMESPACE}}}defs[{{{NAMESPACE}}}style]"):
        root.remove(element)
    for element in root.iter():
        element.tag = element.tag.removeprefix(f"{{{NAMESPACE}}}")
        attributes = element.attrib
        for declaration in attributes.pop("style", "").split(";"):
            name, _, value = map(str.strip, declaration.partition(":"))
            if name == "white-space":
                attributes["xml:space"] = "preserve"
            elif name and name != "font-family":
                attributes[name] = value
        if link := attributes.pop(f"{{{XLINK}}}href", None):
            attributes["xlink:href"] = link
    return root
