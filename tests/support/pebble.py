"""Pebble, Let's Encrypt's test authority, which finds every name at a guest's forwarded ports."""

import json
import ssl
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import httpx

from tests.support.debian import OUTER_HOST, free_port
from tests.support.internet import self_signed
from tests.support.node import wait_for


@contextmanager
def running_pebble(folder, ports):
    own = self_signed(folder / "pebble.pem", f"IP:{OUTER_HOST},IP:127.0.0.1")
    acme, management, dns, dns_management = (free_port() for _ in range(4))
    config = {
        "listenAddress": f"127.0.0.1:{acme}",
        "managementListenAddress": f"127.0.0.1:{management}",
        "certificate": str(own),
        "privateKey": str(own),
        "httpPort": ports[80],
        "tlsPort": ports[443],
    }
    (folder / "pebble.json").write_text(json.dumps({"pebble": config}))
    unused = ("-http01=", "-https01=", "-tlsalpn01=", "-defaultIPv6=")
    commands = [
        [
            "pebble-challtestsrv",
            *unused,
            f"-dns01=127.0.0.1:{dns}",
            f"-management=127.0.0.1:{dns_management}",
        ],
        ["pebble", "-config", folder / "pebble.json", "-dnsserver", f"127.0.0.1:{dns}"],
    ]
    with ExitStack() as stack:
        for command in commands:
            eager = ["env", "PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0", *command]
            stack.callback(stack.enter_context(subprocess.Popen(eager)).terminate)

        def root():
            with suppress(httpx.TransportError):
                trust = ssl.create_default_context(cafile=own)
                return httpx.get(f"https://127.0.0.1:{management}/roots/0", verify=trust).text

        yield SimpleNamespace(
            directory=f"https://{OUTER_HOST}:{acme}/dir",
            own_certificate=own.read_text().partition("-----BEGIN PRIVATE")[0],
            root=wait_for("Pebble", root),
        )
