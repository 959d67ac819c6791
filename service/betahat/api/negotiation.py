"""Which format a caller wants, and what a file is called when it is saved."""

import re
from typing import Literal

JSON, CSV, ARROW = "application/json", "text/csv", "application/vnd.apache.arrow.stream"
TEXT, BINARY = "text/plain", "application/octet-stream"

_QUALITY = re.compile(r";\s*q\s*=\s*([01]?\.?[0-9]+|[01]\.)\s*(?:;|$)")


def preferred(accept: str, offers: tuple[str, ...], earlier_wins: bool = True) -> str:
    """The media type among `offers` that an `Accept` header ranks highest, or the first if it wants none of them.

    As RFC 9110 says, an offer takes its quality from the most specific range that matches it. Among equals, a type
    that is named beats one that a wildcard lets in, and then the earlier in the header wins, or without
    `earlier_wins` the earlier offer.
    """
    ranges: dict[str, tuple[float, int]] = {}
    for place, entry in enumerate(accept.lower().split(",")):
        quality = _QUALITY.search(entry)
        ranges.setdefault(entry.partition(";")[0].strip(), (float(quality[1]) if quality else 1.0, place))

    def rank(offer: str) -> tuple[float, int, int]:
        for wildcards, name in enumerate([offer, offer.partition("/")[0] + "/*", "*/*"]):
            if name in ranges:
                quality, place = ranges[name]
                return quality, -wildcards, -place if earlier_wins else 0
        return 0, 0, 0

    best = max(offers, key=rank)
    return best if rank(best)[0] > 0 else offers[0]


def is_json(content_type: str) -> bool:
    media_type = content_type.partition(";")[0].strip().lower()
    return media_type == JSON or (media_type.startswith("application/") and media_type.endswith("+json"))


def named(file_name: str, disposition: Literal["attachment", "inline"] = "attachment") -> dict[str, str]:
    """The header that names an answer's file. A browser saves an attachment, and shows what is inline."""
    safe_name = re.sub(r"[^A-Za-z0-9._-]", "_", file_name)
    return {"Content-Disposition": f'{disposition}; filename="{safe_name}"'}
