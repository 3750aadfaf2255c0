"""One GET to an address that an administrator named: over verified TLS, within limits, and never along a redirect."""

import contextlib
import ssl
import time
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import urllib3

from claims.sources.failures import RequestFailed, transport_cause

MAX_BYTES = 64 * 2**20
MAX_SECONDS = 30


class Credentials(NamedTuple):
    headers: Sequence[tuple[str, str]] = ()
    cert_file: str | None = None
    key_file: str | None = None
    ca_file: str | None = None  # trusted beside the system's
    proxy: str | None = None


class _PrometheusError(msgspec.Struct):
    error: str


def fetch(url: str, credentials: Credentials, *, only_ca: str = "", accept: str) -> bytes:
    """Raises `RequestFailed`."""
    headers = urllib3.HTTPHeaderDict(
        [*credentials.headers, ("Accept", accept), ("Accept-Encoding", "gzip"), ("User-Agent", "claimwatch")]
    )
    context, deadline = _tls(credentials, only_ca), time.monotonic() + MAX_SECONDS
    try:
        proxy = credentials.proxy
        pool = urllib3.ProxyManager(proxy, ssl_context=context) if proxy else urllib3.PoolManager(ssl_context=context)
        timeout = urllib3.Timeout(connect=5, read=MAX_SECONDS)
        options = {"retries": False, "redirect": False, "preload_content": False, "timeout": timeout}
        with pool, contextlib.closing(pool.urlopen("GET", url, headers=headers, **options)) as response:  # type: ignore[arg-type]
            body = bytearray()
            while chunk := response.read1(2**16, decode_content=True):
                body += chunk
                if len(body) > MAX_BYTES or time.monotonic() > deadline:
                    raise RequestFailed(f"the answer is past the limit of {MAX_BYTES >> 20} MiB or {MAX_SECONDS} s")
    except urllib3.exceptions.SSLError as error:
        hint = f"it was checked against {only_ca}" if only_ca else "name the certificate's CA with --metrics-ca"
        raise RequestFailed(f"{transport_cause(error)}; {hint}") from None
    except (urllib3.exceptions.HTTPError, OSError) as error:
        raise RequestFailed(transport_cause(error)) from None
    except ValueError:
        raise RequestFailed("the token holds a line break or is not ASCII") from None  # the error would quote it
    if response.status != 200:
        raise RequestFailed(f"{response.status} {_meaning(response, body)}", response.status)
    return bytes(body)


def _tls(credentials: Credentials, only_ca: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=only_ca or None)
        # Kubernetes' own certificates lack extensions that Python 3.13 asks for by default.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if credentials.ca_file and not only_ca:
            context.load_verify_locations(credentials.ca_file)
        if credentials.cert_file:
            context.load_cert_chain(credentials.cert_file, credentials.key_file)
    except OSError as error:
        raise RequestFailed(f"cannot load {only_ca or 'the certificates'}: {error.strerror}") from None
    return context


def _meaning(response: urllib3.BaseHTTPResponse, body: bytearray) -> str:
    if 300 <= response.status < 400:
        return "redirect, which is never followed; give the final URL"
    if response.status in (400, 422):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(body, type=_PrometheusError).error[:200]
    return (response.reason or "")[:100]
