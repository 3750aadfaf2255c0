"""The commands that need no server or database."""

import gc
import gzip
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from typing import Any

import click

from audit.baseline import Baseline
from audit.engine import run_audit
from audit.facts import Confirm
from audit.findings import Severity
from audit.formats.as_csv import matrix_csv
from audit.formats.as_json import matrix_document, scan_document, to_text
from audit.formats.export import export_of
from audit.formats.exports import FORMATS
from audit.formats.matrix_table import matrix_table
from audit.formats.rules_table import catalogue_table, rule_table
from audit.formats.scan_table import scan_table
from audit.matrix import Matrix
from audit.rbac import Rbac
from audit.review import Review
from audit.rules import RULES
from audit.selection import select
from audit.waiver_file import read_waivers
from audit.wording import count, listing
from claims.errors import InputError
from claims.sources.dump import encode_dump
from claims.sources.files import read_files
from claims.sources.reader_role import reader_binding, reader_role
from claims.sources.text_files import display_name
from claims.state import ClusterState
from portal.cli import console, options

EXIT_FINDINGS = 1
EXIT_INCOMPLETE = 3


@contextmanager
def _live(kubeconfig: str | None, context: str | None) -> Iterator[tuple[ClusterState, Confirm]]:
    # The Kubernetes client takes longer to import than a chart takes to scan.
    from claims.sources.api import Api
    from claims.sources.kubeconfig import find_target
    from claims.sources.lister import Lister
    from claims.sources.live import read_cluster

    with Api(find_target(kubeconfig, context)) as api, console.progress() as progress:
        yield read_cluster(api, progress), Lister(api)


@contextmanager
def _opened(
    paths: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    namespace: str,
    complete: bool,
    now: datetime | None,
) -> Iterator[tuple[ClusterState, Confirm | None]]:
    """The source's state, and for a live cluster the means to look again."""
    if paths and (kubeconfig or context):
        raise InputError("give either files or --kubeconfig and --context, not both")
    if not paths and namespace != "default":
        console.note("warning: -n is for objects in files; a live scan always covers the whole cluster")
    with ExitStack() as stack:
        # Reading makes many objects and no cycles, so the collector would only search them again and again.
        gc.disable()
        stack.callback(gc.enable)
        if paths:
            progress = stack.enter_context(console.progress())
            state, confirm = read_files(paths, namespace=namespace, complete=complete, progress=progress), None
        else:
            state, confirm = stack.enter_context(_live(kubeconfig, context))
        state.taken_at = now or state.taken_at
        yield state, confirm


def warn_of_missing_roles(state: ClusterState, rbac: Rbac) -> None:
    if state.from_manifests and (missing := sorted(rbac.missing_roles)):
        console.note(f"warning: bound but not in the files, so taken to give nothing: {listing(map(str, missing))}")


def _exit_if_incomplete(state: ClusterState) -> None:
    if state.refused:
        console.note(f"claimwatch: incomplete: could not list {listing((kind.name for kind in state.refused), most=8)}")
        sys.exit(EXIT_INCOMPLETE)


@click.command()
@options.source
@options.output_format("table", "json", *FORMATS)
@click.option(
    "--fail-on",
    type=click.Choice([*(severity.value for severity in Severity), "never"], case_sensitive=False),
    default="high",
    show_default=True,
    help="Exit 1 if a finding is at least this severe.",
)
@click.option("--baseline", metavar="SCAN.json", help="Fail only on what this earlier JSON scan lacks.")
@click.option("--waivers", metavar="FILE", help="Accept the findings that this YAML file waives.")
@options.output
def scan(
    output_format: str, fail_on: str, baseline: str | None, waivers: str | None, output: str | None, **source: Any
) -> None:
    """Find what is wrong in a cluster or in manifests.

    SOURCE is files, folders, a dump or `-`. With none, the cluster that kubectl would use is read.
    Exits 1 on findings, 2 on bad input, and 3 if the cluster refused or failed a list.

    \b
    claimwatch scan --context prod
    helm template ./chart | claimwatch scan -n dra -
    claimwatch scan rendered.yaml --baseline main.json --format sarif -o claimwatch.sarif
    """
    if [baseline, waivers, *source["paths"]].count("-") > 1:
        raise InputError("standard input can be read only once")
    # Read first: a slip in one should not cost a scan, and -o may name the baseline.
    terms, earlier = (
        read_waivers(waivers) if waivers is not None else (),
        Baseline(baseline) if baseline is not None else None,
    )
    with _opened(**source) as (state, confirm):
        audit = run_audit(state, confirm)
    warn_of_missing_roles(audit.state, audit.facts.matrix.rbac)
    now = datetime.now(UTC)
    # Not a dump's own time: a waiver that has expired since then has expired.
    review = Review(audit, source["now"] or now, terms, earlier)
    for warning in review.waiver_warnings:
        console.note(f"warning: {warning}")
    if output_format in FORMATS:
        read_from = audit.state.address or listing(map(display_name, source["paths"]))
        console.write_pieces(FORMATS[output_format].write(export_of(review, read_from, now)), output)
    else:
        console.write(to_text(scan_document(review)) if output_format == "json" else scan_table(review), output)
    _exit_if_incomplete(audit.state)
    if fail_on != "never" and review.fails_at(Severity(fail_on)):
        sys.exit(EXIT_FINDINGS)


@click.command()
@options.source
@options.output_format("table", "json", "csv")
@click.option("--driver", metavar="NAME", help="Only who can write this driver's device status.")
@click.option("--subject", metavar="NAME", help="Only this user, group or NAMESPACE/ACCOUNT.")
@click.option("--all", "unfold", is_flag=True, help="In the table, spell out built-in subjects and administrators too.")
@options.output
def matrix(
    output_format: str, driver: str | None, subject: str | None, unfold: bool, output: str | None, **source: Any
) -> None:
    """Show who can update which driver, and through which binding.

    \b
    claimwatch matrix --driver gpu.example.com
    claimwatch matrix --subject dra/plugin rbac.yaml
    """
    with _opened(**source) as (state, _):
        whole = Matrix(state)
    warn_of_missing_roles(whole.state, whole.rbac)
    if driver and driver not in (*whole.drivers, "*"):
        console.note(
            f"warning: nothing names the driver {driver}; known drivers: {listing(whole.drivers, 8) or 'none'}"
        )
    selection = select(whole, driver, subject)
    if output_format == "table":
        console.write(matrix_table(selection, unfold=unfold), output)
    else:
        console.write(to_text(matrix_document(selection)) if output_format == "json" else matrix_csv(selection), output)
    _exit_if_incomplete(whole.state)


@click.command()
@options.kubeconfig
@options.context
@click.option("-o", "--output", metavar="FILE", required=True, help="Where to write; `-` for standard output.")
def dump(kubeconfig: str | None, context: str | None, output: str) -> None:
    """Save what a scan reads, to audit or import elsewhere.

    It holds no Secrets, environment values or command lines. A name that ends in .gz is compressed.

    \b
    claimwatch dump --context prod -o prod.json.gz
    """
    with _live(kubeconfig, context) as (state, _):
        data = encode_dump(state)
    console.write(gzip.compress(data, compresslevel=6) if output.endswith(".gz") else data, output)
    console.note(f"Wrote {count(sum(map(len, state.records.values())), 'object')}.")
    _exit_if_incomplete(state)


@click.command()
@click.argument("rule_id", metavar="[ID]", required=False)
@options.output_format("table", "json")
@options.output
def rules(rule_id: str | None, output_format: str, output: str | None) -> None:
    """List the rules, or explain one.

    \b
    claimwatch rules driver-grant-unscoped
    """
    if rule_id is None:
        catalogue = [rule.as_json() for rule in RULES.values()]
        console.write(to_text(catalogue) if output_format == "json" else catalogue_table(RULES.values()), output)
    elif rule := RULES.get(rule_id):
        console.write(to_text(rule.as_json()) if output_format == "json" else rule_table(rule), output)
    else:
        raise InputError(f"no rule is called {rule_id!r}; `claimwatch rules` lists them")


@click.command("reader-role")
@click.option(
    "--bind",
    metavar="NAMESPACE/ACCOUNT",
    type=options.Pattern("account", r"[a-z0-9-]+/[a-z0-9.-]+", "NAMESPACE/ACCOUNT"),
    help="Also print a binding to this service account.",
)
@options.output
def print_reader_role(bind: str | None, output: str | None) -> None:
    """Print the read-only ClusterRole that a scan needs.

    \b
    claimwatch reader-role --bind audit/claimwatch | kubectl apply -f -
    """
    import yaml

    documents = [reader_role(), *([reader_binding(*bind.split("/"))] if bind else [])]
    console.write(yaml.safe_dump_all(documents, sort_keys=False), output)


COMMANDS = [scan, matrix, dump, rules, print_reader_role]
