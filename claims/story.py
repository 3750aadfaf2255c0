"""From sightings to events. Sources may overlap and arrive in any order: the result depends only on the set."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby

from claims.objects import AllocatedDevice
from claims.sightings import Event, Field, Look, Origin, Sighting, Source
from claims.witness import SLACK, Moment, Witness, witness


@dataclass
class Happening:
    event: Event
    witness: Witness
    look: Look | None
    about: str = ""  # the consumer that was added or removed
    number: int = 0  # a claim can be allocated more than once


@dataclass
class Hold:
    device: AllocatedDevice
    node: str
    start: Happening
    end: Happening | None = None


@dataclass
class Life:
    """One object, by its UID."""

    sightings: list[Sighting]
    happenings: list[Happening] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    look: Look | None = None
    gone: bool = False
    # For each logged write of the status: its part and driver.
    writes: list[tuple[Sighting, str, str]] = field(default_factory=list)

    @property
    def origin(self) -> Origin | None:
        return max((s.origin for s in self.sightings if s.origin), key=lambda o: bool(o.template), default=None)

    @property
    def only_in_log(self) -> bool:
        return all(sighting.source is Source.AUDIT_LOG for sighting in self.sightings)

    def add(self, event: Event, seen: Witness, look: Look | None, about: str = "") -> Happening:
        self.happenings.append(happening := Happening(event, seen, look, about))
        return happening


def lives(sightings: Iterable[Sighting]) -> Iterator[Life]:
    """Of the objects that have had one name."""
    by_uid: dict[str, list[Sighting]] = defaultdict(list)
    bodiless: list[Sighting] = []
    for sighting in sightings:
        has_body = sighting.uid and (sighting.look or sighting.gone)
        (by_uid[sighting.uid] if has_body else bodiless).append(sighting)
    for uid, seen in by_uid.items():
        life, moments = Life(seen), _moments(seen)
        versions = {moment[0].version for moment in moments}
        leads = [write for write in bodiless if write.uid in ("", uid)]
        previous: Sighting | None = None
        for sightings_then in moments:
            moment = Moment(sightings_then, previous, leads, versions)
            (_namespace_step if seen[0].kind == "Namespace" else _claim_step)(life, moment)
            previous = sightings_then[0]
        _settle(life.happenings)
        yield life


def _moments(seen: list[Sighting]) -> list[list[Sighting]]:
    """In the order of the object's own versions, each with all the sightings of that version."""
    living = [s for s in seen if not s.gone]
    if all(s.version for s in living):
        kept = [s for s in seen if not (s.gone and _refuted(s, living))]
        kept.sort(key=lambda s: (s.gone, 0 if s.gone else s.version, s.time))
        return [list(same) for _, same in groupby(kept, key=lambda s: s.gone or (s.version, s.look))]
    return [list(same) for _, same in groupby(sorted(seen, key=lambda s: s.time), key=lambda s: s.gone or s.look)]


def _refuted(end: Sighting, living: list[Sighting]) -> bool:
    """An absence from a list, or a dry run that a log did not mark, is taken back if the object lives on."""
    slack = SLACK if end.request else timedelta()
    watched = end.source is Source.WATCH and end.look
    return not watched and any(s.version > end.version and s.time > end.time + slack for s in living)


def _namespace_step(life: Life, moment: Moment) -> None:
    was = bool(life.look and life.look.admin and not life.gone)
    life.gone, life.look = moment.gone, moment.look or life.look
    now = bool(moment.look and moment.look.admin and not moment.gone)
    # With nothing earlier to compare with, a patch that names the label and leaves none has removed it.
    removed_by_patch = not moment.previous and any(
        s.request and Field.LABEL in (s.request.names or ()) for s in moment.sightings
    )
    if now != was or (removed_by_patch and not now):
        life.add(Event.LABEL_ADDED if now else Event.LABEL_REMOVED, witness(moment, Field.LABEL), life.look)


def _claim_step(life: Life, moment: Moment) -> None:
    before = None if life.gone else life.look
    if look := moment.look:
        if not before:
            life.add(Event.CREATED, witness(moment, Field.EXISTENCE), look)
        _status_events(life, moment, before or Look(), look)
        life.writes += _status_writes(moment, before, look)
        life.look = look
    life.gone = moment.gone
    if moment.gone:
        # Whoever asked is the one who deleted it, though a finalizer may have kept it for a while.
        asked = [s for s in life.sightings if s.request and s.request.verb.startswith("delete")]
        end = witness(moment, Field.EXISTENCE, deletions=asked)
        if life.look:
            _status_events(life, moment, life.look, Look(), end)
        life.add(Event.DELETED, end, life.look)


def _status_events(life: Life, moment: Moment, before: Look, now: Look, seen: Witness | None = None) -> None:
    reallocated = (before.allocated, before.devices) != (now.allocated, now.devices)
    for consumer in before.consumers:
        if consumer not in now.consumers:
            life.add(Event.RELEASED, seen or witness(moment, Field.RESERVATION), before, consumer.name)
    if reallocated and before.allocated:
        end = life.add(Event.DEALLOCATED, seen or witness(moment, Field.ALLOCATION), before)
        for hold in life.holds:
            hold.end = hold.end or end
    if reallocated and now.allocated:
        start = life.add(Event.ALLOCATED, witness(moment, Field.ALLOCATION, stamped=now.allocated_at), now)
        life.holds += [Hold(device, now.node, start) for device in {d.id: d for d in now.devices}.values()]
    for consumer in now.consumers:
        if consumer not in before.consumers:
            life.add(Event.RESERVED, witness(moment, Field.RESERVATION), now, consumer.name)


def _status_writes(moment: Moment, before: Look | None, now: Look) -> Iterator[tuple[Sighting, str, str]]:
    old = before or Look()
    drivers = {d for d in old.device_status | now.device_status if old.device_status.get(d) != now.device_status.get(d)}
    bound = (old.devices, old.consumers) != (now.devices, now.consumers)
    for write in moment.sightings:
        if write.request and write.request.subresource == "status":
            parts = []
            if bound and any(write is moment.writer(name) for name in (Field.ALLOCATION, Field.RESERVATION)):
                parts.append(("binding", ""))
            # Deallocation wipes the drivers' entries, and needs no right to them.
            if now.allocated and write is moment.writer(Field.DEVICE_STATUS) and (before or len(drivers) == 1):
                parts += [("device-status", driver) for driver in sorted(drivers)]
            yield from ((write, part, driver) for part, driver in parts or [("unknown", "")])


def _settle(happenings: list[Happening]) -> None:
    """Sources have their own clocks and delays, but one object's events must stay in order."""
    upper: datetime | None = None
    for happening in reversed(happenings):
        if upper and not happening.witness.exact:
            happening.witness.time = min(happening.witness.time, upper)
        upper = happening.witness.time
    lower: datetime | None = None
    numbers: Counter[tuple[Event, str]] = Counter()
    for happening in happenings:
        seen = happening.witness
        lower = seen.time = max(seen.time, lower or seen.time)
        seen.after = seen.after and min(seen.after, seen.time)
        happening.number = numbers[happening.event, happening.about]
        numbers[happening.event, happening.about] += 1
