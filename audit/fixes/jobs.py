"""What a subject is for, as far as that is known, and so which of the 1.36 permissions it needs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from audit.access import is_driver_name
from audit.grants import DRIVER, Capability
from audit.matrix import Holder, Matrix, Standing
from audit.rbac import resource_named
from audit.wording import listing
from claims.refs import Ref


class Write(NamedTuple):
    """Status writes that an audit log shows, or that a subject is there to make."""

    namespace: str
    verb: str
    part: str  # `binding`, `device-status`, or `unknown` where the log has no bodies
    driver: str

    @property
    def needs(self) -> Sequence[str]:
        """One of these capabilities."""
        return [Capability.BINDING, Capability.DEVICE_STATUS] if self.part == "unknown" else [self.part]


class Unfixable(Exception):
    """The message says why, and what to do in its place."""


def allows(holder: Holder | None, capabilities: Sequence[str], write: Write) -> bool:
    return holder is not None and any(
        grant.capability in capabilities
        and write.verb in grant.verbs
        and grant.namespace in ("*", write.namespace)
        and (grant.driver in (None, "*", write.driver) or write.part == "unknown")
        for grant in holder.grants
    )


def refused_from_1_36(holder: Holder | None, writes: Iterable[Write]) -> list[Write]:
    """Of the writes that it may still make."""
    return [
        one for one in writes if allows(holder, [Capability.CLAIM_STATUS], one) and not allows(holder, one.needs, one)
    ]


def unmet_by_design(holder: Holder | None) -> list[Write]:
    """The writes that a scheduler or a known driver exists to make, where it has no verb at all for them."""
    if not holder or holder.cluster_admin or holder.standing is Standing.BUILT_IN:
        return []
    granted = {grant.driver for grant in holder.holding(Capability.DEVICE_STATUS)}
    # A scheduler's release or name may suggest a driver that it is not.
    told = any(clue.source == "recorded" for clue in holder.clues)
    drivers = [] if "*" in granted or (holder.scheduler and not told) else sorted(set(holder.drivers) - granted)
    parts = [
        (Capability.DEVICE_STATUS.value, driver) for driver in drivers if told or holder.own(Capability.CLAIM_STATUS)
    ]
    parts += [(Capability.BINDING.value, "")] * (holder.scheduler and not holder.holding(Capability.BINDING))
    status = holder.holding(Capability.CLAIM_STATUS)
    return [Write(grant.namespace, verb, *part) for grant in status for verb in grant.verbs for part in parts]


def _named_in_vain(subject: Ref, matrix: Matrix) -> list[str]:
    """The drivers in its rules for the driver permission, whether or not those can match."""
    rules = (
        entry.rule
        for b in matrix.rbac.bindings_of(subject)
        if subject in b.subjects
        for entry in matrix.rbac.rules_of(b.role)
    )
    return sorted(
        {name for rule in rules if resource_named(rule, DRIVER) for name in rule.resource_names if is_driver_name(name)}
    )


@dataclass(frozen=True)
class Job:
    subject: Ref
    status: dict[str, set[str]]  # the verbs that it has on status, by namespace
    drivers: list[str]
    because: str  # the evidence for the drivers
    workloads: list[Ref]
    vouched_for: bool  # an admin or the audit log says that it writes device status
    allocates: bool

    @classmethod
    def of(cls, subject: Ref, matrix: Matrix, writes: Iterable[Write] = ()) -> "Job":
        holder, told = matrix.find(subject), matrix.state.told_drivers.get(subject)
        status: dict[str, set[str]] = defaultdict(set)
        for grant in holder.holding(Capability.CLAIM_STATUS) if holder else ():
            status[grant.namespace].update(grant.verbs)
        writes = [write for write in writes if allows(holder, [Capability.CLAIM_STATUS], write)]
        seen = sorted({write.driver for write in writes if is_driver_name(write.driver)})
        known = holder.drivers if holder else []
        drivers = told or sorted({*known, *seen})
        because = [clue.detail for clue in (holder.clues if holder else ()) if clue.driver in known][:1]
        because += [f"the audit log shows it writing for {listing(seen)}"] if seen and not told else []
        if not drivers and (drivers := _named_in_vain(subject, matrix)):
            because = ["its rule for resourceclaims/driver names it"]
        workloads = sorted(matrix.state.account_users.get(subject, ()))
        seen_allocating = any(write.part == Capability.BINDING for write in writes)
        on_every_node = any(workload.kind == "DaemonSet" for workload in workloads)
        allocates = matrix.rbac.is_scheduler(subject) or (seen_allocating and not on_every_node)
        return cls(subject, dict(status), drivers, ", and ".join(because), workloads, bool(told or seen), allocates)

    @property
    def verbs(self) -> list[str]:
        return sorted(set().union(*self.status.values()))

    @property
    def nodes(self) -> str | None:
        """`own` or `any`, as in a grant. None where there is no telling."""
        if {workload.kind for workload in self.workloads} == {"DaemonSet"}:
            return "own"
        is_person = self.subject.kind != "ServiceAccount"
        return "any" if self.workloads or self.vouched_for or is_person else None

    @property
    def beside_daemon_sets(self) -> list[Ref]:
        """The workloads for whose sake a node plugin's account is given any node."""
        others = [workload for workload in self.workloads if workload.kind != "DaemonSet"]
        return others if len(others) < len(self.workloads) else []

    def unknown(self, drivers: Iterable[str] = ()) -> Unfixable:
        if self.subject.kind != "ServiceAccount":
            return Unfixable(
                f"Nothing says what this {self.subject.kind} writes. If it is a driver, give it the arbitrary-node "
                "verbs on resourceclaims/driver, with the driver's name. If it writes no status, take that right away."
            )
        flags = " ".join(f"--driver {self.subject.path}={name}" for name in list(drivers) or self.drivers or ["DRIVER"])
        what = "No workload is known to run under it" if "=DRIVER" not in flags else "Nothing says which driver it is"
        return Unfixable(f"{what}. If it writes device status, pass {flags}. If not, take its right to status away.")
