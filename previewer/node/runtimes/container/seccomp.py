"""A container's seccomp filter, which closes the parts of the host's kernel that apps do not need.

It lists what is refused. Docker in the guest needs mounts, namespaces and a firewall, so those
stay open, and it puts its own stricter filter on each container that it starts.
"""

import errno
import socket

# They answer as a kernel that was built without them does, which programs know how to do without.
_ABSENT = (
    # Large interfaces that need no privilege, and that many exploits have used.
    *("bpf", "perf_event_open", "userfaultfd", "modify_ldt", "fanotify_init"),
    *("io_uring_setup", "io_uring_enter", "io_uring_register"),
    # The host's keys, log and accounts.
    *("add_key", "keyctl", "request_key", "syslog", "acct", "quotactl", "quotactl_fd"),
    # The user namespace refuses these already.
    *("init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"),
    *("open_by_handle_at", "swapon", "swapoff", "iopl", "ioperm", "lookup_dcookie", "uselib"),
)
# Any other family would have the host load its module, and vsock ignores network namespaces.
_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK, socket.AF_PACKET)


def profile() -> dict[str, object]:
    """Return the filter in OCI's form. A 32-bit system call ends its program."""
    last = max(_FAMILIES)
    families = [("SCMP_CMP_EQ", each) for each in range(last) if each not in _FAMILIES]
    return {
        "defaultAction": "SCMP_ACT_ALLOW",
        "architectures": ["SCMP_ARCH_X86_64"],
        "syscalls": [
            {"names": _ABSENT, "action": "SCMP_ACT_ERRNO", "errnoRet": errno.ENOSYS},
            *(
                {
                    "names": ["socket", "socketpair"],
                    "action": "SCMP_ACT_ERRNO",
                    "errnoRet": errno.EAFNOSUPPORT,
                    "args": [{"index": 0, "op": comparison, "value": int(family)}],
                }
                for comparison, family in (*families, ("SCMP_CMP_GT", last))
            ),
        ],
    }
