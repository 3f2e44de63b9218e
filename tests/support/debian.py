"""A fresh Debian server, emulated, with nested virtualisation. It is reached only over SSH."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from previewer.config.settings import Settings
from previewer.node.images import builder, recipes
from previewer.node.programs import run, run_contained
from previewer.node.runtimes.qemu.microvm import QEMU, kernel_options
from tests.support.node import wait_for

PACKAGES = (
    "systemd-sysv udev dbus openssh-server ca-certificates linux-image-cloud-amd64 kmod procps"
)
NETWORK = "[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n"
# The address at which the guest finds this host's loopback.
OUTER_HOST = "10.0.2.2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Debian:
    def __init__(self, folder):
        self.ports = {port: free_port() for port in (22, 80, 443)}
        self.ssh_config = folder / "ssh_config"
        self.ssh_config.write_text(
            f"HostName 127.0.0.1\nPort {self.ports[22]}\nIdentityFile {folder}/key\n"
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
        )

    def run(self, script, stdin="", check=True):
        command = ["ssh", "-F", self.ssh_config, "root@debian", script]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def copy(self, file, target):
        subprocess.run(["scp", "-F", self.ssh_config, file, f"root@debian:{target}"], check=True)


@contextmanager
def running_debian(folder):
    debian = Debian(folder)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    _make_disk(folder)
    forwards = "".join(
        f",hostfwd=tcp:127.0.0.1:{out}-:{port}" for port, out in debian.ports.items()
    )
    command = [
        *("setpriv", "--pdeathsig", "KILL", QEMU, "-nodefaults", "-display", "none"),
        *("-accel", "tcg", "-smp", "2", "-m", "6G", "-cpu", "EPYC,+svm,+npt"),
        *("-kernel", folder / "vmlinuz", "-initrd", folder / "initrd.img"),
        *("-append", " ".join([*kernel_options("emulation"), "root=/dev/vda", "rw"])),
        *("-drive", f"file={folder}/disk,format=raw,if=virtio,cache=unsafe,discard=unmap"),
        *("-nic", f"user,model=virtio-net-pci,ipv6=off{forwards}", "-device", "virtio-rng-pci"),
        *("-serial", f"file:{folder}/console"),
    ]
    with subprocess.Popen(command) as qemu:
        try:
            wait_for("Debian to boot", lambda: debian.run("echo up", check=False), 600)
            yield debian
        finally:
            qemu.kill()
            (folder / "disk").unlink()


def _make_disk(folder):
    """It has this host's mirrors, and so can use its guest image, which is slow to emulate."""
    recipe, tree = recipes.find_recipe(), folder / "tree"
    main, security = recipe.mirrors.debian, recipe.mirrors.debian_security
    sources = [f"deb {main} {recipes.SUITE}{suffix} main" for suffix in ("", "-updates") if main]
    sources += [f"deb {security} {recipes.SUITE}-security main"] if security else []
    bootstrap = ["mmdebstrap", "--mode=root", "--variant=minbase", f"--include={PACKAGES}"]
    run_contained([*bootstrap, recipes.SUITE, tree, *sources], {}, print)
    files = {
        "etc/hostname": "debian\n",
        "etc/hosts": "127.0.0.1 localhost debian\n",
        "etc/resolv.conf": "nameserver 10.0.2.3\n",
        "etc/systemd/network/wired.network": NETWORK,
        "root/.ssh/authorized_keys": (folder / "key.pub").read_text(),
        "etc/pip.conf": "[global]\ncert = /etc/ssl/certs/ca-certificates.crt\n"
        + (f"index-url = {recipe.mirrors.pip}\n" if recipe.mirrors.pip else ""),
        "etc/npmrc": f"registry={recipe.mirrors.npm or ''}\n",
        "usr/local/share/ca-certificates/outer.crt": "\n".join([*recipe.authorities, ""]),
    }
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    run("chroot", tree, "sh", "-ec", "update-ca-certificates; systemctl enable systemd-networkd")
    built = builder.build(Settings().cache_dir, print, recipe)
    (cache := tree / Path(*built.parent.parts[1:])).mkdir(parents=True)
    run("cp", "-r", built, cache, timeout=600)
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(tree / name, folder / name)
    run("mke2fs", "-q", "-t", "ext4", "-d", tree, folder / "disk", "30G", timeout=600)
    shutil.rmtree(tree)
