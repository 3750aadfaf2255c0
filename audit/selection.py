"""The part of the matrix that `--driver` and `--subject` ask for."""

from dataclasses import dataclass

from audit.grants import Grant
from audit.matrix import Holder, Matrix
from claims.refs import Ref
from claims.state import ClusterState


@dataclass(frozen=True)
class Selection:
    state: ClusterState
    drivers: list[str]
    holders: list[Holder]
    driver: str | None
    subject: str | None
    subject_is_bound: bool = True

    def grants_of(self, holder: Holder) -> list[Grant]:
        """A grant for every driver is one for the chosen driver too."""
        return [grant for grant in holder.grants if not self.driver or grant.driver in (self.driver, "*")]


def parse_subject(text: str) -> tuple[str, str] | None:
    """The namespace and name, where the text spells a service account as `ns/name` or as its user name."""
    if text.startswith("system:serviceaccount:"):
        text = text.removeprefix("system:serviceaccount:").replace(":", "/", 1)
    namespace, slash, name = text.partition("/")
    return (namespace, name) if slash and namespace else None


def _is_called(subject: Ref, text: str) -> bool:
    return subject.name == text or (subject.namespace, subject.name) == parse_subject(text)


def select(matrix: Matrix, driver: str | None = None, subject: str | None = None) -> Selection:
    if not subject:
        return Selection(matrix.state, matrix.drivers, list(matrix.holders.values()), driver, subject)
    named = [bound for bound in matrix.rbac.subjects if _is_called(bound, subject)]
    account = parse_subject(subject)
    meant = named or ([Ref("", "ServiceAccount", *account)] if account else [])
    holders = list(filter(None, map(matrix.holder_of, meant)))
    return Selection(matrix.state, matrix.drivers, holders, driver, subject, bool(named))
