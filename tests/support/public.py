"""Every name that other people's programs may use, one to a line."""

import json

from audit.rules import RULES
from portal.environment import PREFIX, SETTINGS
from tests.support import manifests as m
from tests.support.commands import as_json, run
from tests.support.references import every_command

WAIVER = {
    "rule": "driver-grant-unscoped",
    "object": m.account("scaler"),
    "author": "a",
    "reason": "b",
    "expires_at": "2999-01-01",
}


def _commands():
    for context in every_command():
        yield context.command_path
        for parameter in context.command.params:
            for flag in (flag for flag in parameter.opts if flag.startswith("-")):
                yield f"{context.command_path} {flag}"
                yield from (f"{context.command_path} {flag} {one}" for one in getattr(parameter.type, "choices", ()))


def _fields(value, path):
    if isinstance(value, list):
        yield from (field for item in value for field in _fields(item, path))
    for name, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{name}"
        yield from _fields(item, f"{path}.{name}")


def _printed(cluster, folder):
    files = {
        "cluster": [*cluster, m.scaled("big", 9)],
        "overlay": m.plugin(m.SLICES),
        "waivers": {"format": 1, "waivers": [WAIVER]},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    source, overlay = folder / "cluster", f"--overlay={folder / 'overlay'}"
    (folder / "baseline").write_text(json.dumps(as_json("scan", source)))
    yield from _fields(
        as_json("scan", source, overlay, f"--baseline={folder / 'baseline'}", f"--waivers={folder / 'waivers'}"), "scan"
    )
    yield from _fields(as_json("matrix", source, overlay), "matrix")
    yield from _fields(as_json("rules"), "rules")
    yield from _fields(
        json.loads(run("policy", "test", "--format=json", f"--policy={source}", source).stdout), "policy test"
    )
    for command in ("scan", "matrix"):
        columns = run(command, source, "--format=csv").stdout.partition("\n")[0].split(",")
        yield from (f"{command} CSV column {number} {name}" for number, name in enumerate(columns, 1))


def _described(schema, components, path):
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    for part in (*schema.get("allOf", ()), *filter(None, [schema.get("items")])):
        yield from _described(part, components, path)
    for name, field in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from _described(field, components, f"{path}.{name}")


def _routes(openapi):
    for route, methods in openapi["paths"].items():
        for method, operation in methods.items():
            yield (name := f"{method.upper()} {route}")
            yield from (f"{name} ?{one['name']}" for one in operation.get("parameters", ()) if one["in"] == "query")
            bodies = {"body": operation.get("requestBody", {})} | operation["responses"]
            for part, body in ((part, body) for part, body in bodies.items() if part[0] != "4"):
                schema = body.get("content", {}).get("application/json", {}).get("schema", {})
                yield from _described(schema, openapi["components"]["schemas"], f"{name} {part}")


def public_names(cluster, openapi, folder):
    named = [*(f"rule {rule_id}" for rule_id in RULES), *(PREFIX + name for name in SETTINGS)]
    return sorted({*_commands(), *_printed(cluster, folder), *_routes(openapi), *named})
