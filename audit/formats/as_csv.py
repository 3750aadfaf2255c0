"""The matrix for a spreadsheet. A name that looks like a formula stays text."""

import io

from defusedcsv import csv

from audit.selection import Selection
from audit.wording import printable

_HEADER = (
    "kind,subject_namespace,subject,standing,capability,driver,namespace,nodes,verbs,names,via,enforcement,not_seen"
)


def matrix_csv(selection: Selection) -> str:
    state = selection.state
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(_HEADER.split(","))
    for holder in selection.holders:
        subject = holder.subject
        for grant in selection.grants_of(holder):
            via = "; ".join(dict.fromkeys(f"{path.binding} -> {path.role}" for path in grant.paths))
            cells = [
                *(subject.kind, subject.namespace, subject.name, holder.standing),
                *(grant.capability, grant.driver, grant.namespace, grant.nodes),
                *(" ".join(grant.verbs), " ".join(grant.names or ()), via),
                *(state.server.enforcement, " ".join(state.causes_by_name)),
            ]
            writer.writerow([printable(cell or "") for cell in cells])
    return output.getvalue()
