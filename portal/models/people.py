from functools import cached_property

from django.contrib.auth.models import AbstractUser
from django.db import models

from claims.models import Cluster
from claims.visibility import Reach, Scope


class User(AbstractUser):
    token_limit = Reach()  # in a request with a token

    @cached_property
    def scope(self) -> Scope:
        """A request with a token narrows it to the token's limits."""
        return self.own_scope

    @cached_property
    def own_scope(self) -> Scope:
        """All that its memberships cover."""
        return Scope(tuple(member.reach for member in self.memberships.all()) if self.is_active else ())


class Limited(models.Model):
    """Covers all clusters or one, and all namespaces or some."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True, related_name="+")
    namespaces = models.JSONField(default=list)

    class Meta:
        abstract = True

    @property
    def may_write(self) -> bool:
        raise NotImplementedError

    @property
    def administers(self) -> bool:
        return self.may_write

    @property
    def reach(self) -> Reach:
        return Reach(self.cluster_id, frozenset(self.namespaces) or None, self.may_write, self.administers)

    @property
    def covers(self) -> str:
        where = self.cluster.slug if self.cluster else "all clusters"
        return f"{', '.join(self.namespaces)} in {where}" if self.namespaces else where


class Membership(Limited):
    class Role(models.TextChoices):
        VIEWER = "viewer"
        AUDITOR = "auditor"
        ADMINISTRATOR = "administrator"

    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)

    def __str__(self) -> str:
        return f"{self.user}: {self.role} of {self.covers}"

    @property
    def may_write(self) -> bool:
        return self.role != self.Role.VIEWER

    @property
    def administers(self) -> bool:
        return self.role == self.Role.ADMINISTRATOR


class Token(Limited):
    """A name and limits for a token. knox keeps its hash, owner and expiry."""

    secret = models.OneToOneField("knox.AuthToken", models.CASCADE, related_name="limits")
    name = models.CharField(max_length=100, unique=True)
    read_only = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    @property
    def may_write(self) -> bool:
        return not self.read_only


class SignInLink(models.Model):
    digest = models.CharField(max_length=64, primary_key=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link for {self.user}"
