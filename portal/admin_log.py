"""What administrators do, on pages, through the API and on the command line."""

import logging

from audit.wording import printable
from portal.models import AdminAction, User

logger = logging.getLogger(__name__)

COMMAND_LINE = "(command line)"


def record(actor: User | None, action: str, about: object) -> None:
    """With no actor, it was a command."""
    entry = AdminAction.objects.create(actor=actor.username if actor else COMMAND_LINE, action=action, about=str(about))
    if actor:
        logger.info("%s", printable(f"{action}: {about}"), extra={"actor": entry.actor})
