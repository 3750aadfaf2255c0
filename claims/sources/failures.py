"""A request that failed, in words for whoever has to mend it."""

import re

import urllib3


class RequestFailed(Exception):
    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status  # 0 where no whole answer came


def transport_cause(error: Exception) -> str:
    if isinstance(error, urllib3.exceptions.ProtocolError):
        return "the connection broke off"
    cause = str(getattr(error, "reason", None) or error)
    return re.sub(r"^(<.*?>|\w+\(host=.*?\)): |^SSLError\n| \(_ssl.c:\d+\)", "", cause)
