"""The catalogue. A rule is in it by being declared in one of these modules."""

from audit.findings import Rule
from audit.rules import (
    access,
    admin,
    allocation,
    cpu_pools,
    escalation,
    ineffective,
    metrics,
    policies,
    pools,
    shared_cpus,
)

_FAMILIES = (access, ineffective, escalation, admin, allocation, pools, shared_cpus, cpu_pools, metrics, policies)

RULES: dict[str, Rule] = {
    rule.id: rule
    for rule in sorted(
        (value for module in _FAMILIES for value in vars(module).values() if isinstance(value, Rule)),
        key=lambda rule: rule.id,
    )
}
