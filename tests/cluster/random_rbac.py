"""Seeded random RBAC, drawn from the spellings that are easy to get wrong."""

import random

from tests.support import manifests as m

NAMESPACES = ("red", "green", "blue")
DRIVERS = (m.GPU, "nic.example.net")
CLAIM, SLICE = "one-claim", "one-slice"

SUBJECTS = [
    m.account("a", "red"),
    m.account("b", "red"),
    m.account("a", "green"),
    m.user("dev"),
    m.user("system:serviceaccount:green:a"),
    m.user("system:serviceaccount:blue:c"),
    m.group("team"),
]
BROAD = [
    m.group("system:authenticated"),
    m.group("system:unauthenticated"),
    m.group("system:serviceaccounts"),
    m.group("system:serviceaccounts:red"),
    m.user("system:anonymous"),
]

_PLAIN = ["update", "patch", "update", "patch", "create", "get", "*"]
_NODE = [f"{prefix}-node:{verb}" for prefix in ("associated", "arbitrary") for verb in ("update", "patch", "*")]
_SHAPES = [
    (m.DRA, ["resourceclaims/status", "resourceclaims/status", "*/status", "resourceclaims/*"], _PLAIN, [CLAIM, "*"]),
    (m.DRA, ["resourceclaims/status"], _PLAIN, [CLAIM]),
    (m.DRA, ["resourceclaims/driver", "resourceclaims/driver", "*/driver"], [*_NODE, "update", "*"], [*DRIVERS, "*"]),
    (m.DRA, ["resourceclaims/driver"], _NODE, DRIVERS),
    (m.DRA, ["resourceclaims/binding", "*/binding", "resourceclaims/driver"], _PLAIN, [CLAIM, ""]),
    (m.DRA, ["resourceslices", "resourceclaims", "resourceclaimtemplates", "*"], _PLAIN, [SLICE, CLAIM]),
    (
        "",
        ["namespaces", "namespaces/status", "namespaces/finalize", "pods", "*", "*/status"],
        _PLAIN,
        [*NAMESPACES, "*"],
    ),
]


def fixed_objects():
    """`red` and `blue` allow admin access; `blue` holds an admin template, and `red` only an ordinary claim."""
    return [
        m.namespace("red", admin=True),
        m.namespace("green", labels={m.ADMIN_LABEL: "True"}),
        m.namespace("blue", admin=True),
        m.claim(CLAIM, "red"),
        m.claim_template("all", "blue", admin=True),
        m.resource_slice(SLICE),
    ]


def random_rbac(seed):
    chance = random.Random(seed)

    def some(pool, most=2):
        return chance.sample(list(pool), chance.randint(1, min(most, len(pool))))

    def rule():
        group, resources, verbs, names = chance.choice(_SHAPES)
        return {
            "apiGroups": [chance.choice([group] * 6 + ["*", "apps"])],
            "resources": some(resources),
            "verbs": some(verbs, 3),
            **({"resourceNames": some(names)} if chance.random() < 0.35 else {}),
        }

    def rules():
        return [rule() for _ in range(chance.randint(1, 4))]

    objects = [m.role(f"role-{number}", *rules()) for number in range(6)]
    objects += [m.role("local", *rules(), namespace=namespace) for namespace in NAMESPACES]
    for number in range(14):
        namespace = chance.choice([None, None, *NAMESPACES])
        subjects = some(SUBJECTS) + (some(BROAD, 1) if chance.random() < 0.15 else [])
        subjects += [m.account("b", None)] if namespace and chance.random() < 0.2 else []
        role = chance.choice(
            [f"role-{n}" for n in range(6)] * 3 + ["edit", "view", "missing"] + ["cluster-admin"] * bool(namespace)
        )
        kind = "Role" if namespace and chance.random() < 0.3 else "ClusterRole"
        objects.append(
            m.binding(
                f"binding-{number}", "local" if kind == "Role" else role, *subjects, namespace=namespace, role_kind=kind
            )
        )
    return objects
