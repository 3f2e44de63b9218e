"""QEMU's command line, built apart from running it."""

from dataclasses import dataclass
from pathlib import Path

from previewer.common.protocol import MIB, Shape
from previewer.common.runtimes import RuntimeName
from previewer.node import host
from previewer.node.sandbox import INSIDE
from previewer.node.sandbox.network import GATEWAY, GUEST, GUEST_MAC, PREFIX

QEMU = "qemu-system-x86_64"
KVM_DEVICE = Path("/dev/kvm")
HARDWARE = 1  # raise it when a change here stops saved memory from loading

READ_ONLY_MEMORY = (8, 2)  # an older QEMU opens the file for writing, though it never writes

# The files in a machine's or a snapshot's folder.
KERNEL = "kernel"
INITRD = "initrd"
DISK = "disk"
MEMORY = "memory"
DEVICES = "devices"  # MEMORY means something only while this exists


@dataclass(frozen=True)
class Descriptors:
    """What QEMU inherits, so that it need not open or create anything itself."""

    tap: int
    monitor: int
    agent: int
    serial: int


def incoming(format: int) -> list[str]:
    """Return the extra arguments with which QEMU loads device state of this format."""
    bare = ["-global", "migration.send-configuration=off", "-machine", "suppress-vmdesc=on"]
    return ["-incoming", "defer", *(bare if format > 1 else [])]


def platform(runtime: RuntimeName) -> list[str]:
    """Return QEMU's command for the board and its processor, with no devices yet."""
    if runtime == "kvm":
        board = "microvm,pit=off,pic=off,rtc=off"
        accelerator, processor = "kvm", "host,pmu=off,+kvmclock,-svm,-vmx"
    else:
        board = "microvm"
        # With a thread each, one processor can keep a stale translation of code that the kernel
        # is patching on another, and the guest panics with "Oops: int3".
        accelerator, processor = "tcg,thread=single,tb-size=256", "Nehalem,-spec-ctrl"
    return [
        *(QEMU, "-nodefaults", "-no-user-config", "-no-reboot"),
        *("-display", "none"),
        *("-machine", board),
        # Pages that the host's KSM had merged would let one guest time what another holds.
        *("-machine", "mem-merge=off"),
        *("-accel", accelerator),
        *("-cpu", processor),
    ]


def kernel_options(runtime: RuntimeName) -> list[str]:
    options = ["console=ttyS0", "panic=-1", "reboot=t"]
    if runtime == "emulation":
        # Calibrating timers against an emulated clock fails at random, and hangs the boot.
        kilohertz = round(float(host.processor()["cpu MHz"]) * 1000)
        options += [f"tsc_early_khz={kilohertz}", "tsc=reliable", "no_timer_check"]
        # An emulated processor does not speculate, and the defences flush its TLB at every call.
        options += ["mitigations=off", "cryptomgr.notests"]
        # QEMU reuses translated code only at the same address. Programs start up to 3 times faster.
        options += ["norandmaps"]
    return options


def booting(runtime: RuntimeName) -> list[str]:
    """Return the extra arguments with which QEMU boots the machine's kernel.

    A resume does without them, since QEMU keeps a private copy of the kernel while it runs.
    """
    options = [
        *kernel_options(runtime),
        *("root=/dev/vda", "rootfstype=ext4", "rw", "quiet"),
        # A guest gets no warning of a power cut, so it keeps little unwritten.
        *("rootflags=discard,noinit_itable,commit=1", "sysctl.vm.dirty_expire_centisecs=500"),
        # To make a huge page the guest copies small ones, and a clone then shares none of them.
        # The host maps the guest's memory in small pages anyway.
        "transparent_hugepage=madvise",
        *("init=/etc/previewer/init", f"address={GUEST}/{PREFIX}", f"gateway={GATEWAY}"),
    ]
    return [
        *("-kernel", str(INSIDE / KERNEL)),
        *("-initrd", str(INSIDE / INITRD)),
        *("-append", " ".join(options)),
    ]


def command(
    runtime: RuntimeName, shape: Shape, fds: Descriptors, *, read_only: bool, direct_io: bool
) -> list[str]:
    """Return QEMU's command for a machine that waits, paused, for its monitor.

    `read_only` is about its memory's file, and `direct_io` about its disk's.
    """
    memory = f"{shape.memory // MIB}M"
    access = ",readonly=on,rom=off" if read_only else ""
    # Direct I/O skips the host's cache, which a snapshot's pause would have to write out.
    # The guest sees the same device in both modes, so saved memory loads under either.
    cache = "none" if direct_io else "writeback"
    listening = "server=on,wait=off"
    return [
        *platform(runtime),
        "-S",
        *("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"),
        *("-smp", str(shape.cpus)),
        *("-m", memory),
        # Memory is mapped privately: clones share what they only read, and none is written back.
        "-object",
        f"memory-backend-file,id=ram,size={memory},mem-path={INSIDE / MEMORY}"
        f",share=off,merge=off{access}",
        *("-machine", "memory-backend=ram"),
        *("-global", "virtio-mmio.force-legacy=false"),
        *("-drive", f"id=disk,if=none,format=raw,file={INSIDE / DISK},cache={cache},discard=unmap"),
        *("-device", "virtio-blk-device,drive=disk"),
        *("-netdev", f"tap,id=tap,fd={fds.tap}"),
        *("-device", f"virtio-net-device,netdev=tap,mac={GUEST_MAC}"),
        *("-device", "virtio-rng-device"),
        *("-chardev", f"socket,id=agent,fd={fds.agent},{listening}"),
        *("-device", "virtio-serial-device,max_ports=2"),
        *("-device", "virtserialport,chardev=agent,name=org.qemu.guest_agent.0"),
        *("-chardev", f"socket,id=serial,fd={fds.serial},{listening}"),
        *("-serial", "chardev:serial"),
        *("-chardev", f"socket,id=monitor,fd={fds.monitor},{listening}"),
        *("-mon", "chardev=monitor,mode=control"),
    ]
