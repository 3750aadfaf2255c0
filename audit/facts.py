"""What a rule may look at."""

from functools import cached_property

from audit.matrix import Matrix
from claims.state import ClusterState


class Facts:
    def __init__(self, state: ClusterState) -> None:
        self.state = state

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix(self.state)
