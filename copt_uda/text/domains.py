"""Domain names, and the spellings that mean the same domain."""

import re
import unicodedata

_PAPER_NAMES = {
    "day": "day-time",
    "daytime": "day-time",
    "night": "night-time",
    "nighttime": "night-time",
    "fog": "foggy",
    "rain": "rainy",
    "snow": "snowy",
}
_JOINERS = re.compile(r"[\s_\-\u2010-\u2015]+")


def canonical_domain(name: str) -> str:
    """The paper's name for one of its domains (`Night` is `night-time`); any other in lower case."""
    plain = " ".join(unicodedata.normalize("NFKC", name).lower().split())
    plain = plain.rstrip(". ") or plain
    return _PAPER_NAMES.get(_JOINERS.sub("", plain), plain)


def domain_key(name: str) -> str:
    """What two spellings of one domain share: `X-ray`, `x ray` and `xray` are the same."""
    return _JOINERS.sub("", canonical_domain(name))
