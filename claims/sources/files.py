"""Cluster state from files, folders and standard input."""

import json
import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from claims import kinds
from claims.decode import DecodeError, decode, mentions_shared_cpus, unknown_rbac_fields
from claims.errors import InputError
from claims.kinds import Kind
from claims.objects import PodMaker
from claims.refs import Location
from claims.sources import dump, json_text, must_gather, yaml_text
from claims.sources.progress import SILENT, Progress
from claims.sources.text_files import display_name, files_under, read_text
from claims.state import ClusterState, Coverage

_MAX_FLOW_YAML = 2**20
_ItemType = tuple[str, str]  # the apiVersion and kind that a list gives its items; empty for a plain List


class _Head(msgspec.Struct, rename="camel"):
    """Enough of a value to tell what it is."""

    api_version: Any = None
    kind: Any = None
    metadata: msgspec.Raw = msgspec.Raw()
    items: list[msgspec.Raw] | dict[str, Any] | str | float | bool | None = None


_JSON_HEAD = msgspec.json.Decoder(_Head | list[msgspec.Raw] | str | float | bool | None)


class _Item(NamedTuple):
    api_version: str
    kind: str
    source: Any
    location: Location
    one_page: bool = False  # of a list that goes on


def read_files(
    paths: Sequence[str], *, namespace: str = "default", complete: bool = False, progress: Progress = SILENT
) -> ClusterState:
    reader = _Reader(namespace, progress.warn)
    for path in paths:
        gathered = must_gather.MustGathers(path)
        for file in files_under(path):
            progress.step(display_name(file))
            if place := gathered.place_of(file):
                reader.read_gathered(file, place)
            elif not reader.read(file) and file in paths:
                reader.empty_files.append(display_name(file))
    return reader.finish(paths, complete)


class _Reader:
    def __init__(self, namespace: str, warn: Callable[[str], None]) -> None:
        self.namespace = namespace
        self.warn = warn
        self.state = ClusterState(datetime.now(UTC), from_manifests=True)
        self.dumped: ClusterState | None = None
        self.seen: set[Kind] = set()
        self.paged: set[Kind] = set()
        self.found_any = False
        self.empty_files: list[str] = []
        self.lost_objects = False

    def read(self, path: str) -> bool:
        """Whether the file held any Kubernetes object."""
        file, text = display_name(path), read_text(path)
        undecodable = "\ufffd" in text
        items, found = _items(text, file), False
        del text  # a kubectl dump is hundreds of megabytes
        try:
            for item in items:
                found = self.found_any = True
                self._add(item, undecodable)
        except RecursionError:
            raise InputError(f"{file}: nested past the limit that any Kubernetes object stays within") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{file}: not valid JSON: {error}") from None
        return found

    def read_gathered(self, path: str, place: tuple[str, ...]) -> None:
        """A must-gather holds whatever its scripts printed, and is cut off when its time is up."""
        try:
            if not must_gather.holds_other_kind(place):
                self.read(path)
        except InputError as error:
            self.warn(f"passed over {error}")
            self.lost_objects |= must_gather.holds_objects(place)

    def _add(self, item: _Item, undecodable: bool) -> None:
        try:
            if item.kind == dump.KIND:
                if self.dumped:
                    raise DecodeError("a second dump; give one at a time")
                is_json = isinstance(item.source, bytes | msgspec.Raw)
                self.dumped = dump.decode_dump(item.source if is_json else msgspec.json.encode(item.source))
                return
            if not (kind := _kind_of(item)):
                if (meant := kinds.KINDS.get(item.kind)) and _looks_like(item.api_version, f"{meant.group}/v1"):
                    self.warn(
                        f"{item.location}: passed over {item.kind} of {item.api_version}; is {meant.group} meant?"
                    )
                elif item.source is not None and mentions_shared_cpus(item.source, "containers"):
                    self.warn(f"{item.location}: a {item.kind} is not read, so only its pods' shared CPUs are judged")
                return
            if item.one_page:
                self.paged.add(kind)
            self.seen.add(kind)
            if item.source is None:
                return
            record = decode(kind, item.source, self.namespace)
            if undecodable and "\ufffd" in repr(record):
                raise DecodeError("holds bytes that are not UTF-8 text; save the file as UTF-8")
        except DecodeError as error:
            raise InputError(f"{item.location}: {item.kind}: {error}") from None
        ref = record.ref
        if kind in kinds.RBAC and not record.uid:
            for name in unknown_rbac_fields(item.source):
                self.warn(f"{item.location}: {ref}: unknown field {name!r} is ignored; kubectl would refuse it")
        for container in record.shared_cpus.containers if isinstance(record, PodMaker) and record.shared_cpus else ():
            if container.unlimited:
                self.warn(f"{item.location}: {ref}: a server refuses a request for shared CPUs without an equal limit")
        if (earlier := self.state.get(ref)) and earlier != record and not (record.uid and record.uid == earlier.uid):
            self.warn(f"{item.location}: {ref} replaces the one at {self.state.locations[ref]}")
        self.state.add(kind, [record])
        self.state.locations[ref] = item.location

    def finish(self, paths: Sequence[str], complete: bool) -> ClusterState:
        if not self.found_any:
            raise InputError(f"no Kubernetes object in {', '.join(map(display_name, paths))}")
        for file in self.empty_files:
            self.warn(f"{file}: no Kubernetes object in it")
        if self.dumped:
            if self.seen:
                raise InputError("a dump stands for one moment of a whole cluster; give it without other manifests")
            return self.dumped
        if self.seen.intersection(kinds.RBAC):
            self.seen.update(kinds.RBAC)
        if complete and self.lost_objects:
            self.warn("some objects could not be read, so the files are not taken as complete")
            complete = False
        held, missing = (Coverage.COLLECTED, Coverage.NOT_SERVED) if complete else (Coverage.PARTIAL, Coverage.ABSENT)
        self.state.coverage = {kind: held if kind in self.seen else missing for kind in kinds.KINDS.values()}
        for kind in self.paged:
            self.warn(f"a {kind.name}List is only one page of its list, so that kind is partial")
            self.state.coverage[kind] = Coverage.PARTIAL
        return self.state


def _looks_like(written: str, right: str) -> bool:
    return SequenceMatcher(None, written[:100], right).ratio() > 0.85


def _kind_of(item: _Item) -> Kind | None:
    """None for a kind that the audit does not read. A slip in a kind that it does read must not hide the object."""
    group, _, version = item.api_version.rpartition("/")
    if kind := kinds.find_kind(group, item.kind):
        if kind.optional_versions and version not in kind.optional_versions:
            raise DecodeError(f"cannot read {item.api_version}; use {', '.join(kind.optional_versions)}")
        return kind
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", item.kind[:100]))).lower()
    meant = next((kind for name, kind in kinds.KINDS.items() if name.lower() == letters), None)
    if meant and group in ("", meant.group):
        right = meant.api_version
        raise DecodeError(f"no such kind in {item.api_version!r}; write `apiVersion: {right}` and `kind: {meant.name}`")
    return None


def _items(text: str, file: str) -> Iterator[_Item]:
    refusal = None
    if text[:1000].lstrip().startswith(("{", "[")):
        try:
            values = json_text.values(text)
        except json.JSONDecodeError as error:
            refusal = InputError(
                f"{file}:{error.lineno}: not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"
            )
            if len(text) > _MAX_FLOW_YAML:
                raise refusal from None
        else:
            del text
            for value, line in values:
                yield from _unpack_json(value, Location(file, line))
            return
    try:
        # Like kubectl, read what only starts like JSON as YAML.
        for document, location, lines in yaml_text.documents(text, file):
            yield from _unpack_yaml(document, location, lines)
    except InputError:
        if refusal and "{{" not in text:
            raise refusal from None
        raise


def _unpack_json(value: bytes | msgspec.Raw, at: Location, of_list: _ItemType | None = None) -> Iterator[_Item]:
    head = _JSON_HEAD.decode(value)
    if isinstance(head, list):
        head = _Head(kind="List", items=head)
    if not isinstance(head, _Head):
        return
    if not _is_list(head.kind, head.items):
        yield from _object(head.api_version, head.kind, len(head.metadata) > 0, msgspec.Raw(value), at, of_list)
        return
    items = head.items if isinstance(head.items, list) else []
    item_type = yield from _list_marker(
        head.api_version, head.kind, msgspec.json.decode(bytes(head.metadata) or b"{}"), at
    )
    for item, line in zip(items, json_text.item_lines(bytes(value), items, at.line), strict=True):
        yield from _unpack_json(item, Location(at.file, line), item_type)


def _unpack_yaml(value: Any, at: Location, lines: list[int], of_list: _ItemType | None = None) -> Iterator[_Item]:
    if isinstance(value, list):
        value = {"kind": "List", "items": value}
    if not isinstance(value, dict):
        return
    api_version, kind, items = value.get("apiVersion"), value.get("kind"), value.get("items")
    if not _is_list(kind, items):
        yield from _object(api_version, kind, "metadata" in value, value, at, of_list)
        return
    items = items or []
    item_type = yield from _list_marker(api_version, kind, value.get("metadata"), at)
    starts: Iterable[int] = lines if len(lines) == len(items) else repeat(at.line)
    for item, line in zip(items, starts, strict=False):
        yield from _unpack_yaml(item, Location(at.file, line, at.chart), [], item_type)


def _is_list(kind: object, items: object) -> bool:
    if kind is None:
        return isinstance(items, list)
    return isinstance(kind, str) and kind.endswith("List") and isinstance(items, list | None)


def _list_marker(api_version: object, kind: object, meta: object, at: Location) -> Generator[_Item, None, _ItemType]:
    """Returns the type of the list's items, which a raw API list leaves out. Even empty, it shows that kind."""
    item_kind = str(kind or "").removesuffix("List")
    if not item_kind:
        return "", ""
    yield _Item(str(api_version or ""), item_kind, None, at, isinstance(meta, dict) and bool(meta.get("continue")))
    return str(api_version or ""), item_kind


def _object(
    api_version: object, kind: object, has_metadata: bool, source: Any, at: Location, of_list: _ItemType | None
) -> Iterator[_Item]:
    if of_list:
        api_version, kind = api_version or of_list[0], kind or of_list[1]
    if kind == dump.KIND:
        yield _Item("", dump.KIND, source, at)
    elif api_version and kind and isinstance(api_version, str) and isinstance(kind, str):
        if has_metadata or kind in kinds.KINDS:  # a kubeconfig has a kind too
            yield _Item(api_version, kind, source, at)
    elif has_metadata and (api_version or kind or of_list):
        missing = "apiVersion" if kind and isinstance(kind, str) else "kind"
        raise InputError(f"{at}: this object has no `{missing}`")
