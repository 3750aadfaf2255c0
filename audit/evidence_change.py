"""Whether a finding has outgrown what a waiver or a baseline accepted."""

import re
from collections.abc import Collection, Iterable
from itertools import product

from audit.findings import Severity

_REACH = re.compile(r"[a-z-]+: (?:(?:verb|driver|namespace) .*|any (?:node|claim).*)", re.DOTALL)
_NAMED = re.compile(r"([a-z-]+: (?:driver|namespace) ).*", re.DOTALL)
_ANY_NODE = re.compile(r"device-status: any node for (\S+) in namespace (.*)", re.DOTALL)


def any_node_fact(driver: str, namespace: str) -> str:
    return f"device-status: any node for {driver} in namespace {namespace}"


def reach_of(evidence: Iterable[str]) -> list[str]:
    """The facts that say how far a right goes, without those that name a pod or a device."""
    return list(filter(_REACH.fullmatch, evidence))


def added(accepted: Collection[str], evidence: Collection[str]) -> list[str]:
    """A driver or namespace that takes the place of `*` narrows a grant, and so is not added."""
    before, now = ({fact for fact in facts if not _ANY_NODE.fullmatch(fact)} for facts in (accepted, evidence))
    given_up = before - now
    return sorted(
        fact for fact in now - before if not ((named := _NAMED.fullmatch(fact)) and f"{named[1]}*" in given_up)
    )


def _on_any_node(evidence: Collection[str]) -> set[tuple[str, str]]:
    """Drivers and namespaces. Evidence spells them out only where other grants are for the subject's own node."""
    if spelt_out := {(match[1], match[2]) for match in map(_ANY_NODE.fullmatch, evidence) if match}:
        return spelt_out
    starts = ("device-status: driver ", "device-status: namespace ")
    drivers, namespaces = ([fact.removeprefix(s) for fact in evidence if fact.startswith(s)] for s in starts)
    return set(product(drivers, namespaces)) if "device-status: any node" in evidence else set()


def _moved_to_any_node(accepted: Collection[str], evidence: Collection[str]) -> list[str]:
    before = _on_any_node(accepted)
    beyond = (pair for pair in _on_any_node(evidence) if before.isdisjoint(product(("*", pair[0]), ("*", pair[1]))))
    return sorted(any_node_fact(*pair) for pair in beyond)


def growth(accepted: Collection[str], severity_then: str, evidence: Collection[str], severity: str) -> list[str]:
    worse = Severity(severity).rank > Severity(severity_then).rank
    return (added(accepted, evidence) or _moved_to_any_node(accepted, evidence)) + [f"severity {severity}"] * worse
