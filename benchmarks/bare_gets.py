"""The floor for a live scan: every page of the given lists, one after another, with nothing decoded."""

import http.client
import json
import re
import ssl
import sys
from pathlib import Path
from urllib.parse import urlsplit


def fetch_all(kubeconfig: str, paths: list[str]) -> int:
    config = json.loads(Path(kubeconfig).read_text())
    cluster, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    context = ssl.create_default_context(cafile=cluster["certificate-authority"])
    server = http.client.HTTPSConnection(urlsplit(cluster["server"]).netloc, context=context)
    size = 0
    for path in paths:
        query = "limit=500"
        while query:
            server.request("GET", f"{path}?{query}", headers={"Authorization": f"Bearer {token}"})
            response = server.getresponse()
            body = response.read()
            if response.status != 200:
                raise RuntimeError(f"{path}: {response.status}")
            size += len(body)
            more = re.search(rb'"continue":"([^"]+)"', body[:2000])
            query = f"limit=500&continue={more[1].decode()}" if more else ""
    return size


if __name__ == "__main__":
    print(fetch_all(sys.argv[1], sys.argv[2:]))
