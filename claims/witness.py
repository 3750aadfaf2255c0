"""When one change happened and who made it, from the best of the sources that saw it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from claims.sightings import Field, Look, Request, Sighting, Source

# A log's clock is the API server's, a watcher's is this machine's, and creation times are whole seconds.
SLACK = timedelta(seconds=2)


@dataclass
class Witness:
    time: datetime
    source: Source
    exact: bool = True
    after: datetime | None = None
    request: Request | None = None
    inferred: bool = False  # the request was matched by name and time, for want of a body


@dataclass(frozen=True)
class Moment:
    """All sightings of one version of an object, earliest first."""

    sightings: list[Sighting]
    previous: Sighting | None
    bodiless: list[Sighting]  # writes to an object of this name, from a log at the Metadata level
    known_versions: set[int]

    @property
    def gone(self) -> bool:
        return self.sightings[0].gone

    @property
    def look(self) -> Look | None:
        return next((sighting.look for sighting in self.sightings if sighting.look), None)

    @property
    def previous_time(self) -> datetime | None:
        return self.previous.time if self.previous else None

    def writer(self, field: Field) -> Sighting | None:
        return next((s for s in self.sightings if s.request and self._changed(s, s.request, field)), None)

    def _changed(self, sighting: Sighting, request: Request, field: Field) -> bool:
        """A log may start in the middle of an object's life, so to show a state is not to have made it."""
        if field is Field.EXISTENCE:
            return request.verb == "create" or self.gone
        if request.verb == "create" or request.verb.startswith("delete"):
            return field is Field.LABEL
        if request.based_on and request.based_on == sighting.version and not self.gone:
            return False  # it changed nothing
        if field is not Field.LABEL and request.subresource != "status":
            return False
        if request.names is not None:
            return field in request.names
        follows_previous = self.previous and request.based_on in (0, self.previous.version)
        if follows_previous or any(other.live for other in self.sightings):
            return True
        # With nothing to compare with, drivers' entries suggest a driver's write, and their absence a scheduler's.
        from_driver = bool(sighting.look and sighting.look.device_status)
        return field is not Field.LABEL and from_driver == (field is Field.DEVICE_STATUS)


def witness(
    moment: Moment, field: Field, *, stamped: datetime | None = None, deletions: Sequence[Sighting] | None = None
) -> Witness:
    """`stamped` is a time that the object itself gives. `deletions` is passed for the end of an object."""
    first, creation = moment.sightings[0], field is Field.EXISTENCE and deletions is None
    look, writer = moment.look, moment.writer(field)
    watched = next((s for s in moment.sightings if s.source is Source.WATCH and s.live), None)
    if creation:
        writer = writer if writer and writer.request and writer.request.verb == "create" else None
        stamped = look.created if look else None
        watched = watched if watched and (not stamped or abs(watched.time - stamped) <= SLACK) else None
    if best := writer or watched:
        seen = Witness(best.time, (watched or best).source, request=writer.request if writer else None)
    elif stamped:
        seen = Witness(stamped, first.source)
    else:
        bounds = (first.after, moment.previous_time, look.created if look else None)
        seen = Witness(first.time, first.source, exact=False, after=max(filter(None, bounds), default=None))
    if deletions:
        seen.request = min(deletions, key=lambda sighting: sighting.time).request
    if not seen.request and moment.bodiless:
        seen.request = _infer(moment, field, seen, creation)
        seen.inferred = seen.request is not None
    return seen


def _infer(moment: Moment, field: Field, seen: Witness, creation: bool) -> Request | None:
    """The one user whose bodiless write fits. Where two fit, the actor cannot be known."""
    earliest: datetime | None = seen.time - SLACK
    if field is Field.EXISTENCE and not creation:
        # A finalizer can hold a deletion for long, but one from around this object's creation was of its namesake.
        born = (moment.look or (moment.previous and moment.previous.look) or Look()).created
        earliest = min(seen.time - SLACK, born + SLACK) if born else None
    elif not seen.exact:
        return None  # the log may not cover the whole time in which it happened

    def fits(write: Sighting, request: Request) -> bool:
        if field is Field.EXISTENCE:
            right_kind = request.verb == ("create" if creation else "delete")
        else:
            right_kind = field is Field.LABEL or request.subresource == "status"
        return right_kind and (not earliest or earliest <= write.time) and write.time <= seen.time + SLACK

    requests = [write.request for write in moment.bodiless if write.request and fits(write, write.request)]
    if field is not Field.EXISTENCE:
        # An update names the version that it replaced, which ties it to one change and rules it out for the others.
        replaced = moment.previous.version if moment.previous else 0
        tied = [request for request in requests if request.based_on and request.based_on == replaced]
        requests = tied or [r for r in requests if not r.based_on or r.based_on not in moment.known_versions]
    return requests[0] if len({(request.actor, request.as_user) for request in requests}) == 1 else None
