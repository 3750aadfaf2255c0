"""The JSON of `scan` and `matrix`."""

import json
from typing import Any

from audit.engine import Audit
from audit.selection import Selection
from audit.wording import blind_spot
from claims.state import ClusterState


def to_text(document: object) -> str:
    """ASCII only, so that no name can steer a terminal."""
    return json.dumps(document, indent=2) + "\n"


def _source(state: ClusterState) -> dict[str, Any]:
    return {
        "version": state.server.version or None,
        "enforcement": state.server.enforcement.value,
        "coverage": state.coverage_by_name,
        "coverage_causes": state.causes_by_name,
    }


def scan_document(audit: Audit) -> dict[str, Any]:
    return {
        "findings": [finding.as_json() for finding in audit.findings],
        **_source(audit.state),
        "missing_roles": [role.as_json() for role in sorted(audit.facts.matrix.rbac.missing_roles)],
        "skipped_rules": audit.skipped_as_json,
        "undecided": [{"rule": rule, "object": ref.as_json()} for rule, ref in sorted(audit.undecided.values())],
    }


def matrix_document(selection: Selection) -> dict[str, Any]:
    return {
        **_source(selection.state),
        "drivers": selection.drivers,
        "note": blind_spot(selection.state.platform),
        "subjects": [holder.as_json() for holder in selection.holders if selection.grants_of(holder)],
        "grants": [grant.as_json() for holder in selection.holders for grant in selection.grants_of(holder)],
    }
