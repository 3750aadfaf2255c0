"""YAML that reads the same under YAML 1.1 and 1.2, and to kubectl."""

import re
from typing import Any

_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)


def to_yaml(document: Any) -> str:
    """Whatever could be read as a number, a boolean or an escape is quoted, in ASCII."""
    import yaml  # a scan for a terminal has no use for it

    class Dumper(yaml.CSafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Dumper, value: str) -> yaml.Node:
        return dumper.represent_scalar("tag:yaml.org,2002:str", str(value), None if _PLAIN.fullmatch(value) else '"')

    Dumper.add_representer(str, text)
    Dumper.add_multi_representer(str, text)
    return yaml.dump(document, Dumper=Dumper, sort_keys=False, width=10**6)
