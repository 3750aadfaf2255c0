"""Whether a finding has outgrown what a waiver or a baseline accepted."""

import re
from collections.abc import Collection, Iterable

from audit.findings import Severity

_REACH = re.compile(r"[a-z-]+: (?:(?:verb|driver|namespace) .*|any (?:node|claim))", re.DOTALL)
_NAMED = re.compile(r"([a-z-]+: (?:driver|namespace) ).*", re.DOTALL)


def reach_of(evidence: Iterable[str]) -> list[str]:
    """The facts that say how far a right goes, without those that name a pod or a device."""
    return list(filter(_REACH.fullmatch, evidence))


def added(accepted: Collection[str], evidence: Collection[str]) -> list[str]:
    """A driver or namespace that takes the place of `*` narrows a grant, and so is not added."""
    before, now = set(accepted), set(evidence)
    given_up = before - now
    return sorted(
        fact for fact in now - before if not ((named := _NAMED.fullmatch(fact)) and f"{named[1]}*" in given_up)
    )


def growth(accepted: Collection[str], severity_then: str, evidence: Collection[str], severity: str) -> list[str]:
    worse = Severity(severity).rank > Severity(severity_then).rank
    return added(accepted, evidence) + [f"severity {severity}"] * worse
