from xml.etree import ElementTree


def texts(svg):
    """Each piece of text in an SVG, which must be well formed."""
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def prose(svg):
    return " ".join(texts(svg))
