"""matplotlib's SVG, restated so that it can also stand inside a page."""

from xml.etree import ElementTree

NAMESPACE = "http://www.w3.org/2000/svg"
XLINK = "http://www.w3.org/1999/xlink"
ROOT = {
    "xmlns": NAMESPACE,
    "xmlns:xlink": XLINK,
    "role": "img",
    "font-family": "system-ui, sans-serif",
    "stroke-linejoin": "round",
}


def embeddable(document: bytes, title: str) -> bytes:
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
        # Groups are numbered from 1 in each chart, and nothing refers to them.
        if element.tag == "g":
            attributes.pop("id", None)
    root.attrib |= ROOT | {"aria-label": title}
    return ElementTree.tostring(root, encoding="utf-8")
