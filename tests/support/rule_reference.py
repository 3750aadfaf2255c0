"""The manual's page of rules, from their declarations."""

from audit.rules import RULES

INTRODUCTION = """\
# Rules

<!-- Generated from the declarations in audit/rules/. -->

A rule gives at most one finding for each object. Kubernetes' own grants and cluster administrators
[raise none](matrix.md#standing), and no label or annotation exempts an object. Pods and claims made from a workload's
template are reported once, on the workload, unless the fault lies in one allocation. `device-missing` and
`slice-orphaned` pass over a node that is being deleted, is not ready, or changed readiness in the last 10 minutes.

Controls are related ones from the CIS Kubernetes Benchmark and NIST SP 800-53; a clean scan is no claim of compliance.
"""


def _escaped(text):
    return text.replace("<", "&lt;").replace("*", r"\*")


def page_text():
    rules = sorted(RULES.values(), key=lambda rule: -rule.severity.rank)
    lines = [INTRODUCTION, "| Rule | Severity | Finds |", "|---|---|---|"]
    lines += [f"| [`{rule.id}`](#{rule.id}) | {rule.severity} | {rule.title} |" for rule in rules]
    for rule in rules:
        lines += ["", f"## {rule.id}", "", _escaped(rule.when), ""]
        lines += [f"- **Risk:** {_escaped(rule.risk)}", f"- **Remedy:** {_escaped(rule.remedy)}"]
        lines += [f"- **Reads:** {', '.join(rule.reads)}"]
        lines += [f"- **Related to:** {', '.join(rule.controls)}"]
    return "\n".join(lines) + "\n"
