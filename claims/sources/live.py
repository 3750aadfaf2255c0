"""Cluster state from an API server, a page at a time, so that only slim records stay in memory."""

import re
from datetime import UTC, datetime
from functools import partial
from multiprocessing.pool import ThreadPool

import msgspec

from claims import kinds
from claims.decode import DecodeError, decode
from claims.errors import InputError
from claims.kinds import Kind
from claims.objects import Record
from claims.sources.api import Api, RequestFailed
from claims.sources.progress import SILENT, Progress
from claims.state import ClusterState, Coverage, Enforcement, ServerInfo

PAGE_SIZE = 500
GATE = "DRAResourceClaimGranularStatusAuthorization"
_FIRST_WITH_GATE = (1, 36)
_LISTS_AT_ONCE = 3
_ATTEMPTS = 3


class _ListMeta(msgspec.Struct):
    next_page: str = msgspec.field(default="", name="continue")


class _Page(msgspec.Struct):
    # Both are required, so that a proxy's stray JSON is not read as an empty list.
    metadata: _ListMeta
    items: list[msgspec.Raw] | None


class _Version(msgspec.Struct, rename="camel"):
    git_version: str
    major: str = ""
    minor: str = ""
    emulation_major: str = ""
    emulation_minor: str = ""


class _Named(msgspec.Struct):
    name: str


class _GroupVersion(msgspec.Struct):
    version: str


class _Group(_Named):
    versions: list[_GroupVersion]


class _Groups(msgspec.Struct):
    groups: list[_Group]


class _Resources(msgspec.Struct):
    resources: list[_Named]


def read_cluster(api: Api, progress: Progress = SILENT) -> ClusterState:
    if not api.verified:
        progress.warn(f"the kubeconfig says not to verify the certificate of {api.server}")
    progress.step(api.server)
    state = ClusterState(datetime.now(UTC), _server_info(api), address=api.server)
    discovery = _Discovery(api)
    # Pods are most of the work, so they start first.
    order = sorted(kinds.KINDS.values(), key=lambda kind: kind is not kinds.PODS)
    with ThreadPool(_LISTS_AT_ONCE) as pool:
        outcomes = pool.map(partial(_collect, api, discovery, progress), order, chunksize=1)
    for kind, (coverage, cause, records) in zip(order, outcomes, strict=True):
        state.coverage[kind], state.causes[kind] = coverage, cause
        state.add(kind, records)
    return state


def _server_info(api: Api) -> ServerInfo:
    try:
        version = msgspec.json.decode(api.get("/version"), type=_Version)
    except msgspec.DecodeError:
        raise InputError(f"{api.server} is not a Kubernetes API server") from None
    except RequestFailed as error:
        if error.status == 403:
            return ServerInfo()
        if error.status == 401:
            raise InputError(f"{api.server} refused the credentials (401); sign in to the cluster again") from None
        raise InputError(f"cannot reach the cluster at {api.server}: {error}") from None
    # A server that emulates an older release behaves as that release. Managed ones write "34+".
    release = f"{version.emulation_major or version.major}.{version.emulation_minor or version.minor}"
    if not (numbers := re.search(r"(\d+)\.(\d+)", f"{release} {version.git_version}")):
        return ServerInfo(version.git_version)
    if (int(numbers[1]), int(numbers[2])) < _FIRST_WITH_GATE:
        return ServerInfo(version.git_version, Enforcement.OFF)
    return ServerInfo(version.git_version, _gate(api), has_gate=True)


def _gate(api: Api) -> Enforcement:
    """The gate is on by default, but only the server's metrics say whether it was left on."""
    try:
        metrics = api.get("/metrics")
    except RequestFailed:
        return Enforcement.UNKNOWN
    if not (sample := re.search(rb'kubernetes_feature_enabled\{[^}]*name="%s"[^}]*\} (\d)' % GATE.encode(), metrics)):
        return Enforcement.UNKNOWN
    return Enforcement.OFF if sample[1] == b"0" else Enforcement.ON


class _Discovery:
    """Asks what is served. A list cannot tell: without rights, an unserved group answers 403 too."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._answers: dict[str, bytes] = {}

    def _get(self, path: str) -> bytes:
        if path not in self._answers:
            self._answers[path] = self._api.get(path)
        return self._answers[path]

    def version_of(self, kind: Kind) -> str | None:
        if not kind.optional_versions:
            return "v1"
        groups = msgspec.json.decode(self._get("/apis"), type=_Groups).groups
        served = [entry.version for group in groups if group.name == kind.group for entry in group.versions]
        for version in dict.fromkeys([*(v for v in kind.optional_versions if v in served), *served]):
            resources = msgspec.json.decode(self._get(f"/apis/{kind.group}/{version}"), type=_Resources).resources
            if _Named(kind.plural) in resources:
                if version not in kind.optional_versions:
                    raise RequestFailed(f"served only as {kind.group}/{version}, which Claimwatch cannot read")
                return version
        return None


def _collect(api: Api, discovery: _Discovery, progress: Progress, kind: Kind) -> tuple[Coverage, str, list[Record]]:
    try:
        if not (version := discovery.version_of(kind)):
            return Coverage.NOT_SERVED, "", []
        return Coverage.COLLECTED, "", _list_whole(api, kind, version, progress)
    except RequestFailed as error:
        return Coverage.FORBIDDEN if error.status == 403 else Coverage.FAILED, str(error), []
    except (msgspec.DecodeError, DecodeError) as error:
        return Coverage.FAILED, f"unreadable answer: {error}", []


def _list_whole(api: Api, kind: Kind, version: str, progress: Progress) -> list[Record]:
    for _ in range(_ATTEMPTS - 1):
        try:
            return _list(api, kind, version, progress)
        except RequestFailed as error:
            # A 410 offers a token to go on with, but that would mix two moments of the cluster.
            if error.status != 410:
                raise
    return _list(api, kind, version, progress)


def _list(api: Api, kind: Kind, version: str, progress: Progress) -> list[Record]:
    records: list[Record] = []
    query = {"limit": str(PAGE_SIZE)}
    while True:
        page = msgspec.json.decode(api.get(kind.list_path(version), query), type=_Page)
        records.extend(decode(kind, item) for item in page.items or ())
        progress.step(f"{kind.plural}: {len(records):,}")
        if not page.metadata.next_page:
            return records
        if page.metadata.next_page == query.get("continue"):
            raise RequestFailed("the server sent the same page twice")
        query["continue"] = page.metadata.next_page
