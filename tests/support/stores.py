"""A real S3 server and a real nginx, on loopback."""

import json
import os
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.processes import background, free_port, wait_until

WRITER = {"s3_access_key": "trainer", "s3_secret_key": "trainer-secret-0123"}
READER = {"s3_access_key": "node", "s3_secret_key": "node-secret-4567"}
NGINX_SITE = Path(__file__).parents[2] / "deploy" / "nginx" / "onceseen.conf"


@dataclass
class S3:
    endpoint: str
    filer: str

    def bucket(self, made=True):
        name = f"shop-{uuid.uuid4().hex[:8]}"
        if made:
            self.make_bucket(name)
        return name

    def settings(self, keys):
        return {"s3_endpoint": self.endpoint, **keys}

    def make_bucket(self, name):
        httpx.post(f"{self.filer}/buckets/{name}/").raise_for_status()


@contextmanager
def seaweedfs(folder):
    """Anyone may read the bucket named `public`."""
    identities = [{"name": "anonymous", "actions": ["Read:public"]}]
    for keys, actions in [(WRITER, ["Read", "Write", "List"]), (READER, ["Read"])]:
        name, secret = keys.values()
        credentials = [{"accessKey": name, "secretKey": secret}]
        identities.append({"name": name, "credentials": credentials, "actions": actions})
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    parts = "master", "volume", "filer", "s3"
    ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    options = {"dir": folder, "ip": "127.0.0.1", "s3.config": folder / "s3.json"} | ports
    options |= {"s3.port.iceberg": 0, "master.telemetry": "false", "master.peers": "none"}
    options |= {"master.volumeSizeLimitMB": 64, "volume.max": 200, "volume.preStopSeconds": 0}
    command = ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    s3 = S3(*(f"http://127.0.0.1:{ports[f'{part}.port']}" for part in ("s3", "filer")))
    with background(command, folder / "weed.log") as started:
        wait_until(lambda: _answers(s3.endpoint))
        s3.make_bucket("public")
        yield s3
        # It would spend seconds on a graceful stop.
        started.process.kill()
    for port in ports.values():
        for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            socket.unlink()


@contextmanager
def nginx(folder, store):
    """Serves the store with the site file that we ship. Yields its URL."""
    address = f"127.0.0.1:{free_port()}"
    site = NGINX_SITE.read_text().replace("listen 8080", f"listen {address}")
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    (folder / "nginx.conf").write_text(
        ("user root;" if os.geteuid() == 0 else "")
        + "daemon off; pid nginx.pid; events { worker_connections 1024; } http {"
        + "access_log access.log;"
        + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        + site.replace("/srv/onceseen", str(store))
        + "}"
    )
    command = ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with background(command, folder / "nginx.log"):
        wait_until(lambda: _answers(f"http://{address}"), 30)
        yield f"http://{address}"


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url)
    return None
