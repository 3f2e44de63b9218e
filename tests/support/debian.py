"""Fresh Debian servers, emulated. They are reached over SSH, as `ops`, who may use sudo."""

import shlex
import shutil
import socket
import subprocess
import time
import tomllib
from contextlib import contextmanager
from pathlib import Path

from previewer.admin.wheel import CONSTRAINTS
from previewer.node.images import recipes
from previewer.node.programs import run, run_contained
from previewer.node.runtimes.qemu.microvm import kernel_options
from tests.support.node import wait_for
from tests.support.packaging import ROOT

PACKAGES = (
    "systemd-sysv udev dbus openssh-server ca-certificates linux-image-cloud-amd64 kmod procps "
    "iproute2 sudo python3 apparmor apparmor-profiles zip "
    # The install would add these too, but unpacking them under emulation takes half an hour.
    "npm qemu-system-x86 git git-lfs python3-apt python3-venv xfsprogs"
)
# Under emulation, pip would spend minutes reading an index, and each start minutes compiling.
WHEELS = """
apt-get -qq update
python3 -m venv /tmp/venv
/tmp/venv/bin/pip download --quiet --dest /srv/wheels --constraint /tmp/constraints.txt "$@"
for wheel in /srv/wheels/*.whl; do
    case $wheel in *ansible*) continue ;; esac
    python3 -m zipfile -e "$wheel" /tmp/wheel && cd /tmp/wheel
    python3 -m compileall -q --invalidation-mode unchecked-hash .
    find . -name '*.pyc' | zip -q0 "$wheel" -@
    cd / && rm -r /tmp/wheel
done
rm -r /tmp/*
printf 'no-index = true\\nfind-links = /srv/wheels\\n' >>/etc/pip.conf
"""
NETWORK = (
    "[Match]\nMACAddress=52:54:00:12:34:56\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n"
)
WIRE = "[Match]\nMACAddress=52:54:00:00:00:0{0}\n[Network]\nAddress=10.88.0.{0}/24\n"
# Protections that cost an emulator dearly, and are not what is tested.
QUICK = ("mitigations=off", "nokaslr", "norandmaps", "init_on_alloc=0")
# The address at which a guest finds this host's loopback.
OUTER_HOST = "10.0.2.2"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Debian:
    def __init__(self, folder, number):
        self.ports = {port: free_port() for port in (22, 80, 443)}
        self.address = f"10.88.0.{number}"
        self.ssh_config = folder / f"ssh_config{number}"
        self.ssh_config.write_text(
            f"HostName 127.0.0.1\nPort {self.ports[22]}\nIdentityFile {folder}/key\n"
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
            "ServerAliveInterval 60\nServerAliveCountMax 10\n"
        )

    def run(self, script, stdin="", check=True):
        """As root."""
        command = ["ssh", "-F", self.ssh_config, "ops@debian", "sudo bash -ec", shlex.quote(script)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def await_boot(self):
        wait_for("Debian to boot", lambda: self.run("echo up", check=False) or time.sleep(3), 600)

    def reboot(self):
        boot = "cat /proc/sys/kernel/random/boot_id"
        before = self.run(boot)
        self.run("systemctl reboot", check=False)
        wait_for("the reboot", lambda: self.run(boot, check=False) not in ("", before), 900)


@contextmanager
def running_debian(folder, number, wire=(), cpus=1):
    """`wire` is two UDP ports, its own and its neighbour's. Nested KVM needs two processors."""
    debian, disk = Debian(folder, number), folder / f"disk{number}"
    run("cp", "--sparse=always", folder / "disk", disk, timeout=600)
    forwards = "".join(
        f",hostfwd=tcp:127.0.0.1:{out}-:{port}" for port, out in debian.ports.items()
    )
    options = [*kernel_options("emulation"), "root=/dev/vda", "rw", *QUICK]
    command = [
        *(
            "setpriv",
            "--pdeathsig",
            "KILL",
            "qemu-system-x86_64",
            "-nodefaults",
            "-display",
            "none",
        ),
        *("-accel", "tcg", "-smp", str(cpus), "-m", "6G"),
        *("-cpu", "EPYC,+svm,+npt" if cpus > 1 else "Nehalem"),
        *("-kernel", folder / "vmlinuz", "-initrd", folder / "initrd.img"),
        *("-append", " ".join([*options, f"systemd.hostname=debian{number}"])),
        *("-drive", f"file={disk},format=raw,if=virtio,cache=unsafe,discard=unmap"),
        *("-nic", f"user,model=virtio-net-pci,ipv6=off{forwards}", "-device", "virtio-rng-pci"),
        *("-serial", f"file:{folder}/console{number}"),
    ]
    if wire:
        ends = f"localaddr=127.0.0.1:{wire[0]},udp=127.0.0.1:{wire[1]}"
        command += ["-nic", f"socket,model=virtio-net-pci,mac=52:54:00:00:00:0{number},{ends}"]
    with subprocess.Popen(command) as qemu:
        try:
            debian.pid = qemu.pid
            yield debian
        finally:
            qemu.kill()
            disk.unlink()


def make_disk(folder, images, programs=(), prepare=None):
    """It has this host's mirrors, and so can use guest images that were built here."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key")
    recipe, tree = recipes.find_recipe(), folder / "tree"
    main, security = recipe.mirrors.debian, recipe.mirrors.debian_security
    sources = [f"deb {main} {recipes.SUITE}{suffix} main" for suffix in ("", "-updates") if main]
    sources += [f"deb {security} {recipes.SUITE}-security main"] if security else []
    bootstrap = ["mmdebstrap", "--mode=root", "--variant=minbase", f"--include={PACKAGES}"]
    run_contained([*bootstrap, recipes.SUITE, tree, *sources], {}, lambda line: None)
    files = {
        "etc/hosts": "127.0.0.1 localhost debian1 debian2\n",
        "etc/systemd/network/wired.network": NETWORK,
        **{f"etc/systemd/network/wire{each}.network": WIRE.format(each) for each in (1, 2)},
        "etc/sudoers.d/ops": "ops ALL=(ALL) NOPASSWD: ALL\n",
        "etc/skel/.ssh/authorized_keys": (folder / "key.pub").read_text(),
        "etc/pip.conf": "[global]\ncert = /etc/ssl/certs/ca-certificates.crt\ncompile = false\n"
        + (f"index-url = {recipe.mirrors.pip}\n" if recipe.mirrors.pip else ""),
        "etc/npmrc": f"registry={recipe.mirrors.npm}\n" if recipe.mirrors.npm else "",
        "usr/local/share/ca-certificates/outer.crt": "\n".join([*recipe.authorities, ""]),
    }
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    script = "update-ca-certificates; systemctl enable systemd-networkd; useradd -m -p '*' ops"
    # Compiling the profiles of programs that are not installed would take minutes of a boot.
    script += "; find /etc/apparmor.d -maxdepth 1 -type f -delete"
    run("chroot", tree, "sh", "-ec", script)
    _stock_wheels(tree)
    if prepare:
        prepare(tree)
    for image in images:
        (cache := tree / Path(*image.parent.parts[1:])).mkdir(parents=True, exist_ok=True)
        run("cp", "-r", image, cache, timeout=600)
    for program in programs:
        shutil.copy(program, tree / "usr/local/bin")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(tree / name, folder / name)
    run("mke2fs", "-q", "-t", "ext4", "-d", tree, folder / "disk", "40G", timeout=900)
    shutil.rmtree(tree)


def _stock_wheels(tree):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    shutil.copy(CONSTRAINTS, tree / "tmp")
    hosts = (tree / "etc/hosts").read_text()
    for name in ("hosts", "resolv.conf"):
        shutil.copy(f"/etc/{name}", tree / "etc")
    script = ("sh", "-ec", WHEELS, "sh", *wanted, "pytest", "pytest-timeout")
    run("env", "-i", "PATH=/usr/sbin:/usr/bin", "chroot", tree, *script, timeout=1800)
    (tree / "etc/hosts").write_text(hosts)
    (tree / "etc/resolv.conf").write_text("nameserver 10.0.2.3\n")
