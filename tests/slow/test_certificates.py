"""Wildcards from certbot, Pebble and BIND, behind the real Caddyfile, in a network of their own."""

import json
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import httpx
import pytest

from previewer.admin.wildcards import Wildcards, wanted_domains
from previewer.common.config.settings import Settings
from previewer.common.templating import templates_in
from previewer.node.programs import run
from previewer.node.sandbox.network import Network
from previewer.server.upkeep.certificates import handshake
from tests.support.internet import self_signed
from tests.support.node import wait_for

DOMAIN, KEY = "previews.test", "c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0"
ZONE = "$TTL 1\n@ SOA ns root 1 9 9 9 1\n@ NS ns\nns A 127.0.0.1\n* A 127.0.0.1\n"
NAMED = """
options {{ directory "{folder}"; pid-file none; session-keyfile none; recursion no;
    dnssec-validation no; listen-on {{ 127.0.0.1; }}; listen-on-v6 {{ none; }}; }};
controls {{ }};
key certbot {{ algorithm hmac-sha512; secret "{key}"; }};
zone "{domain}" {{ type primary; file "zone"; update-policy {{ grant certbot zonesub TXT; }}; }};
"""
CREDENTIALS = "dns_rfc2136_server = 127.0.0.1\ndns_rfc2136_name = certbot\n"
CREDENTIALS += "dns_rfc2136_secret = {}\ndns_rfc2136_algorithm = HMAC-SHA512\n"
SHOP = {"name": "shop", "isolated": False, "subdomains": True}


@pytest.fixture
def site(tmp_path, monkeypatch):
    own = self_signed(tmp_path / "pebble.pem", "IP:127.0.0.1")
    pebble = {"listenAddress": "127.0.0.1:14000", "managementListenAddress": "127.0.0.1:15000"}
    pebble |= {"certificate": str(own), "privateKey": str(own), "httpPort": 80, "tlsPort": 443}
    (credentials := tmp_path / "credentials").write_text(CREDENTIALS.format(KEY))
    tls = {"dns": " RFC2136 ", "dns_credentials_file": credentials, "dns_wait": "1s"}
    tls["acme_directory"] = "https://127.0.0.1:14000/dir"
    settings = Settings(url=f"https://ci.{DOMAIN}", preview_domain=DOMAIN, tls=tls)
    caddyfile = templates_in("admin/templates").get_template("Caddyfile.j2")
    files = {
        "pebble.json": json.dumps({"pebble": pebble}),
        "zone": ZONE,
        "named.conf": NAMED.format(folder=tmp_path, key=KEY, domain=DOMAIN),
        "Caddyfile": caddyfile.render(settings=settings, host=f"ci.{DOMAIN}", wildcards=[]).replace(
            "/etc/caddy", str(tmp_path)
        ),
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "previewer").mkdir()
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(own))
    resolve = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *more, **kw: resolve("127.0.0.1", *more, **kw)
    )
    environment = {
        "PATH": os.environ["PATH"] + ":/usr/sbin",
        "HOME": str(tmp_path),
        "SSL_CERT_FILE": str(own),
    }
    environment |= {"PEBBLE_VA_NOSLEEP": "1", "PEBBLE_WFE_NONCEREJECT": "0"}
    caddy = ("--config", tmp_path / "Caddyfile")

    def reload():
        subprocess.run(["caddy", "reload", *caddy], check=True, env=environment)

    def root():
        with suppress(httpx.TransportError):
            trust = ssl.create_default_context(cafile=own)
            return httpx.get("https://127.0.0.1:15000/roots/0", verify=trust).text

    with closing(Network.create()) as network, network.entered(), ExitStack() as stack:
        run("ip", "link", "set", "lo", "up")
        for command in (
            ["named", "-g", "-c", tmp_path / "named.conf"],
            ["pebble", "-config", tmp_path / "pebble.json", "-dnsserver", "127.0.0.1:53"],
            ["caddy", "run", *caddy],
        ):
            stack.callback(stack.enter_context(subprocess.Popen(command, env=environment)).kill)
        trust = ssl.create_default_context(cadata=wait_for("Pebble", root))
        yield SimpleNamespace(
            settings=settings,
            credentials=credentials,
            folder=tmp_path,
            keeper=lambda: Wildcards(
                settings, tmp_path / "certbot", tmp_path / "previewer", reload
            ),
            connect=lambda host: trust.wrap_socket(
                socket.create_connection((host, 443)), server_hostname=host
            ),
        )


def serial(site, host):
    with site.connect(host) as stream:
        return stream.getpeercert()["serialNumber"]


def test_wildcards_are_got_renewed_and_given_up(site):
    tenant, domains = f"acme.shop.{DOMAIN}", wanted_domains(site.settings, [SHOP])
    site.credentials.write_text(CREDENTIALS.format(KEY[::-1]))
    site.keeper().keep(domains)
    assert handshake(f"https://{tenant}") == "has no certificate"

    site.credentials.write_text(CREDENTIALS.format(KEY))
    site.keeper().keep(domains)
    first = serial(site, f"shop.{DOMAIN}"), serial(site, tenant)
    assert handshake(f"https://{tenant}") is None
    site.keeper().keep(domains)
    assert (serial(site, f"other.{DOMAIN}"), serial(site, tenant)) == first

    renewal = site.folder / f"certbot/renewal/{DOMAIN}.conf"
    renewal.write_text(f"renew_before_expiry = 99 years\n{renewal.read_text()}")
    site.keeper().keep(wanted_domains(site.settings, [SHOP | {"name": "../etc"}]))
    assert serial(site, f"shop.{DOMAIN}") != first[0]
    assert [each.name for each in site.folder.glob("certbot/live/*/")] == [DOMAIN]
    assert handshake(f"https://{tenant}") == "has no certificate"


def test_caddy_passes_on_each_piece_and_a_visitors_leaving(site):
    site.keeper().keep([DOMAIN])
    with socket.create_server(("127.0.0.1", 8080)) as server:
        with site.connect(f"shop.{DOMAIN}") as visitor:
            visitor.sendall(f"GET / HTTP/1.1\r\nHost: shop.{DOMAIN}\r\n\r\n".encode())
            app, _ = server.accept()
            app.recv(65536)
            app.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nfirst\n")
            with visitor.makefile("rb") as lines:
                assert b"first\n" in iter(lines.readline, b"")
        with app:
            app.settimeout(60)
            assert app.recv(1) == b""
