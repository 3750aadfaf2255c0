class InputError(Exception):
    """Something the user can put right. The message names the cause and is shown without a traceback."""

    @property
    def for_the_record(self) -> str:
        """What may be logged and stored."""
        return str(self)


class CannotConfirm(Exception):
    """A second look at the cluster failed, so the first stays in doubt."""
