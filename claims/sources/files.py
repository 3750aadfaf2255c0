"""Cluster state from files, folders and standard input."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import msgspec

from claims import kinds
from claims.decode import DecodeError, decode, mentions_shared_cpus, unknown_rbac_fields
from claims.errors import InputError
from claims.kinds import Kind
from claims.objects import AdmissionRecord, PodMaker, Record
from claims.parameters import collect_for_policies
from claims.sources import dump, must_gather
from claims.sources.file_objects import FileObjects
from claims.sources.items import STATE_FILE, Item, items_in
from claims.sources.progress import SILENT, Progress
from claims.sources.text_files import display_name, files_under, read_text
from claims.state import ClusterState, Coverage
from claims.whole import NOT_KNOWN_YET, UNKNOWN, unknown_paths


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
        self.texts: list[Callable[[], Iterator[Item]]] = []

    def read(self, path: str) -> bool:
        """Whether the file held any Kubernetes object."""
        file, text = display_name(path), read_text(path)
        undecodable = "\ufffd" in text
        items, found = items_in(text, file), False
        # A pipe cannot be read twice.
        read_again = partial(self._read_whole, path, None if path != "-" and Path(path).is_file() else text)
        del text  # a kubectl dump is hundreds of megabytes
        try:
            for item in items:
                if item.passed_over:
                    self._pass_over(item, item.passed_over)
                    continue
                found = self.found_any = True
                self._add(item, undecodable)
        except RecursionError:
            raise InputError(f"{file}: nested past the limit that any Kubernetes object stays within") from None
        except msgspec.DecodeError as error:
            raise InputError(f"{file}: not valid JSON: {error}") from None
        self.texts.append(read_again)
        return found

    def read_gathered(self, path: str, place: tuple[str, ...]) -> None:
        """A must-gather holds whatever its scripts printed, and is cut off when its time is up."""
        try:
            if not must_gather.holds_other_kind(place):
                self.read(path)
            elif not must_gather.holds_secrets(place):
                self.texts.append(partial(self._read_whole, path, None))
        except InputError as error:
            self.warn(f"passed over {error}")
            self.lost_objects |= must_gather.holds_objects(place)

    def _read_whole(self, path: str, text: str | None) -> Iterator[Item]:
        try:
            items = items_in(read_text(path) if text is None else text, display_name(path), whole=True)
            yield from (item for item in items if not item.passed_over)
        except (InputError, RecursionError, msgspec.DecodeError) as error:
            self.state.passed_over.append(f"policies were not tried on all of {display_name(path)}: {error}")
            self.warn(self.state.passed_over[-1])

    def _pass_over(self, item: Item, what_and_why: str) -> None:
        self.state.passed_over.append(f"{item.location}: {what_and_why}")
        self.warn(f"{item.location}: not checked: {what_and_why}")
        self.lost_objects |= what_and_why != STATE_FILE

    def _decode_planned(self, kind: Kind, item: Item) -> Record | None:
        """An object is left out if a value that a rule would read is not known yet."""
        try:
            record = decode(kind, item.source, self.namespace)
            if UNKNOWN not in msgspec.json.encode(record).decode():
                return record
        except DecodeError:
            if not any(unknown_paths(item.source)):
                raise
        name, paths = item.source["metadata"].get("name", ""), ", ".join(list(unknown_paths(item.source))[:3])
        self._pass_over(item, f"{kind.name} {name}: {paths} {NOT_KNOWN_YET}")
        return None

    def _add(self, item: Item, undecodable: bool) -> None:
        try:
            if item.kind == dump.KIND:
                if self.dumped:
                    raise DecodeError("a second dump; give one at a time")
                is_json = isinstance(item.source, bytes | msgspec.Raw)
                self.dumped = dump.decode_dump(item.source if is_json else msgspec.json.encode(item.source))
                return None
            if not (kind := _kind_of(item)):
                if (meant := kinds.KINDS.get(item.kind)) and _looks_like(item.api_version, f"{meant.group}/v1"):
                    self.warn(
                        f"{item.location}: passed over {item.kind} of {item.api_version}; is {meant.group} meant?"
                    )
                elif item.source is not None and mentions_shared_cpus(item.source, "containers"):
                    self.warn(f"{item.location}: a {item.kind} is not read, so only its pods' shared CPUs are judged")
                return None
            if item.one_page:
                self.paged.add(kind)
            self.seen.add(kind)
            if item.source is None:
                return None
            record = self._decode_planned(kind, item) if item.planned else decode(kind, item.source, self.namespace)
            if not record:
                return None
            if undecodable and "\ufffd" in repr(record):
                raise DecodeError("holds bytes that are not UTF-8 text; save the file as UTF-8")
        except DecodeError as error:
            if "admissionpolic" in item.kind.lower():
                return self._pass_over(item, f"{item.kind}: {error}")  # only the policy rules depend on it
            raise InputError(f"{item.location}: {item.kind}: {error}") from None
        ref = record.ref
        if isinstance(record, AdmissionRecord) and record.unreadable:
            self.warn(f"{item.location}: not checked: {ref}: {record.unreadable}")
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
        return None

    def finish(self, paths: Sequence[str], complete: bool) -> ClusterState:
        if not self.found_any:
            raise InputError(f"no Kubernetes object in {', '.join(map(display_name, paths))}")
        for file in self.empty_files:
            self.warn(f"{file}: no Kubernetes object in it")
        if self.dumped:
            if self.seen.intersection(kinds.ADMISSION):
                self.warn("policies beside a dump are passed over; lay them over it with --overlay")
            if self.seen.difference(kinds.ADMISSION):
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
        texts = self.texts
        whole = FileObjects(lambda: (item for read in texts for item in read()), self.namespace)
        if self.state.policies:
            whole.held()  # now, while the files are as they were
        collect_for_policies(self.state, whole, complete=complete)
        return self.state


def _looks_like(written: str, right: str) -> bool:
    return SequenceMatcher(None, written[:100], right).ratio() > 0.85


def _kind_of(item: Item) -> Kind | None:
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
