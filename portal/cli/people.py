"""The commands that say who may use the portal."""

import click

from claims.errors import InputError
from portal.cli import console, options
from portal.cli.database import database

_USERNAME = options.Pattern("user", r"[\w.@+-]{1,150}", "letters, digits and . @ + - _")
_token_name = click.argument(
    "name", type=options.Pattern("name", r"[^\x00-\x1f\ud800-\udfff]{1,100}", "1 to 100 characters")
)
_user = click.option("--user", "username", type=_USERNAME, help="A member's name.  [default: the local administrator]")
_cluster = click.option("--cluster", "slug", type=options.SLUG, help="Only this cluster.")
_namespaces = click.option(
    "--namespace", "namespaces", type=options.NAMESPACE, multiple=True, help="Only this namespace. May be repeated."
)


@click.group()
def token() -> None:
    """Make and revoke tokens for the REST API."""


@token.command()
@_token_name
@click.option("--read-only", is_flag=True, help="It may not start scans or change anything.")
@_cluster
@_namespaces
@_user
@click.option("--days", type=click.IntRange(1, 3650), default=365, show_default=True, help="Until it expires.")
def create(
    name: str, read_only: bool, slug: str | None, namespaces: tuple[str, ...], username: str | None, days: int
) -> None:
    """Print a new token, once. It can never do more than its owner.

    \b
    claimwatch token create siem --read-only --cluster prod
    """
    with database():
        from portal.accounts import create_token, find_user
        from portal.registry import find_cluster

        cluster = find_cluster(slug) if slug else None
        owner = find_user(username)
        click.echo(create_token(name, owner, days=days, read_only=read_only, cluster=cluster, namespaces=namespaces))


@token.command("list")
def list_tokens() -> None:
    """Show each token's name, owner, limits and expiry."""
    with database():
        from portal.models import Token

        rows = [
            [
                t.name,
                t.secret.user.username,
                t.covers,
                "read" if t.read_only else "read, write",
                f"{t.secret.expiry:%Y-%m-%d}",
            ]
            for t in Token.objects.select_related("secret__user", "cluster").order_by("name")
        ]
    console.write_rows(
        ("Token", "Owner", "Covers", "May", "Expires"), rows, "No token yet: see `claimwatch token create`."
    )


@token.command()
@_token_name
def revoke(name: str) -> None:
    """End a token at once."""
    with database():
        from portal.models import Token

        if not (found := Token.objects.filter(name=name).first()):
            raise InputError(f"no token is called {name!r}; `claimwatch token list` shows them")
        found.secret.delete()
        console.note(f"Revoked {name}.")


@click.group()
def member() -> None:
    """Say who may see which clusters and namespaces."""


@member.command()
@click.argument("username", metavar="USER", type=_USERNAME)
@click.option("--role", type=click.Choice(["viewer", "auditor", "administrator"]), default="viewer", show_default=True)
@_cluster
@_namespaces
def add(username: str, role: str, slug: str | None, namespaces: tuple[str, ...]) -> None:
    """Give a user a membership. A new name creates the user.

    \b
    claimwatch member add vision-team --cluster prod --namespace vision
    """
    with database():
        from portal.accounts import find_user, get_or_create_user
        from portal.registry import find_cluster

        cluster = find_cluster(slug) if slug else None
        find_user(None)  # so that the name `admin` stays the local administrator's
        user, _ = get_or_create_user(username)
        membership, _ = user.memberships.get_or_create(role=role, cluster=cluster, namespaces=sorted(set(namespaces)))
        console.note(f"{membership}. `claimwatch sign-in --user {username}` prints a link for them.")


@member.command("list")
def list_members() -> None:
    """Show every membership."""
    with database():
        from portal.models import Membership

        memberships = Membership.objects.select_related("user", "cluster").order_by("user__username", "pk")
        rows = [[membership.user.username, membership.role, membership.covers] for membership in memberships]
    console.write_rows(("User", "Role", "Covers"), rows, "No member yet: see `claimwatch member add`.")


@member.command()
@click.argument("username", metavar="USER", type=_USERNAME)
@_cluster
def remove(username: str, slug: str | None) -> None:
    """End a user's memberships, or those of one cluster. Their tokens lose as much."""
    with database():
        from portal.accounts import LOCAL_ADMINISTRATOR, find_user
        from portal.registry import find_cluster

        if username == LOCAL_ADMINISTRATOR:
            raise InputError("the local administrator cannot be removed: `claimwatch up` signs in as it")
        memberships = find_user(username).memberships.all()
        ended, _ = (memberships.filter(cluster=find_cluster(slug)) if slug else memberships).delete()
        console.note(f"Memberships ended: {ended}.")


@click.command("sign-in")
@_user
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    help="The portal's port.  [default: that of the last `up`]",
)
def sign_in(username: str | None, port: int | None) -> None:
    """Print a sign-in link that works once, within an hour.

    \b
    claimwatch sign-in --user vision-team
    """
    with database(port=port):
        from portal.accounts import find_user, new_sign_in_link

        click.echo(new_sign_in_link(find_user(username)))


COMMANDS = [token, member, sign_in]
