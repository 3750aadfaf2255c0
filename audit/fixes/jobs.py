"""What a subject is for, as far as that is known, and so which of the 1.36 permissions it needs."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from audit.access import is_driver_name
from audit.grants import Capability
from audit.matrix import Holder, Matrix
from audit.wording import listing
from claims.refs import Ref


class Write(NamedTuple):
    """Status writes that an audit log shows."""

    namespace: str
    verb: str
    part: str  # `binding`, `device-status`, or `unknown` where the log has no bodies
    driver: str


class Unfixable(Exception):
    """The message says why, and what to do in its place."""


def allows(holder: Holder | None, capability: str, write: Write) -> bool:
    return holder is not None and any(
        grant.capability == capability
        and write.verb in grant.verbs
        and grant.namespace in ("*", write.namespace)
        and grant.driver in (None, "*", write.driver)
        for grant in holder.grants
    )


def refused_from_1_36(holder: Holder | None, writes: Iterable[Write]) -> list[Write]:
    """Of the writes that it may still make."""

    def goes_on(write: Write) -> bool:
        parts = (Capability.BINDING, Capability.DEVICE_STATUS) if write.part == "unknown" else (write.part,)
        anyone = write._replace(driver=next(iter(_granted_drivers(holder)), "")) if write.part == "unknown" else write
        return any(allows(holder, part, anyone) for part in parts)

    return [write for write in writes if allows(holder, Capability.CLAIM_STATUS, write) and not goes_on(write)]


def _granted_drivers(holder: Holder | None) -> list[str]:
    return [grant.driver for grant in holder.grants if grant.driver] if holder else []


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
        writes = [write for write in writes if allows(holder, Capability.CLAIM_STATUS, write)]
        seen = sorted({write.driver for write in writes if is_driver_name(write.driver)})
        known = holder.drivers if holder else []
        drivers = told or sorted({*known, *seen})
        because = [clue.detail for clue in (holder.clues if holder else ()) if clue.driver in known][:1]
        because += [f"the audit log shows it writing for {listing(seen)}"] if seen and not told else []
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

    def unknown(self, drivers: Iterable[str] = ()) -> Unfixable:
        if self.subject.kind != "ServiceAccount":
            return Unfixable(
                f"Nothing says what this {self.subject.kind} writes. If it is a driver, give it the arbitrary-node "
                "verbs on resourceclaims/driver, with the driver's name. If it writes no status, take that right away."
            )
        flags = " ".join(f"--driver {self.subject.path}={name}" for name in list(drivers) or self.drivers or ["DRIVER"])
        what = "No workload is known to run under it" if "=DRIVER" not in flags else "Nothing says which driver it is"
        return Unfixable(f"{what}. If it writes device status, pass {flags}. If not, take its right to status away.")
