"""A real image registry, with images made of this host's Debian packages."""

import gzip
import hashlib
import io
import json
import re
import subprocess
import tarfile
from contextlib import contextmanager, suppress

import httpx

from tests.support.internet import ALLOWED
from tests.support.node import wait_for

MEDIA = "application/vnd.oci.image"


@contextmanager
def serving_images(folder, network):
    storage = {"filesystem": {"rootdirectory": str(folder / "registry")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": ":5000"}}
    (folder / "registry.yml").write_text(json.dumps(config))
    with network.entered():
        command = ["docker-registry", "serve", folder / "registry.yml"]
        registry = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        with httpx.Client(base_url=f"http://{ALLOWED}:5000/v2", trust_env=False) as client:

            def answers():
                with suppress(httpx.TransportError):
                    return client.get("/")

            wait_for("the registry", answers)
            _push(client, "busybox", _layer("/bin/busybox"))
            _push(client, "redis", _layer("/bin/busybox", "/usr/bin/redis-server"))
        yield
    finally:
        registry.terminate()
        registry.wait()


def _layer(*programs):
    libraries = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", dereference=True) as tar:
        for path in {*programs, *re.findall(r"\s(/\S+) \(", libraries)}:
            tar.add(path)
        for applet in ("sh", "mkdir", "chmod", "httpd", "nc", "sed", "wget"):
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
    return data.getvalue()


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _push(client, name, layer):
    def upload(kind, data):
        place = httpx.URL(client.post(f"/library/{name}/blobs/uploads/").headers["Location"])
        client.put(place.copy_add_param("digest", _digest(data)), content=data).raise_for_status()
        return {"mediaType": f"{MEDIA}.{kind}", "digest": _digest(data), "size": len(data)}

    rootfs = {"type": "layers", "diff_ids": [_digest(layer)]}
    config = {"architecture": "amd64", "os": "linux", "config": {}, "rootfs": rootfs}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{MEDIA}.manifest.v1+json",
        "config": upload("config.v1+json", json.dumps(config).encode()),
        "layers": [upload("layer.v1.tar+gzip", gzip.compress(layer))],
    }
    headers = {"Content-Type": manifest["mediaType"]}
    client.put(
        f"/library/{name}/manifests/latest", json=manifest, headers=headers
    ).raise_for_status()
