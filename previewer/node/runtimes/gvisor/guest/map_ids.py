"""Usage: map_ids.py FOLDER FIRST COUNT. Replaces a mount by one whose ids are shifted by FIRST.

The holder runs this, because Debian 12's `mount` cannot make an idmapped mount.
"""

import ctypes
import os
import sys

OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR, UNSHARE, UMOUNT = 428, 429, 442, 272, 166
AT_FDCWD, AT_EMPTY_PATH, CLONE_NEWUSER = -100, 0x1000, 0x1000_0000
OPEN_TREE_CLONE, MOVE_MOUNT_F_EMPTY_PATH, MOUNT_ATTR_IDMAP = 1, 4, 0x10_0000

libc = ctypes.CDLL(None, use_errno=True)


def call(*arguments):
    result = libc.syscall(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        reason = os.strerror(ctypes.get_errno())
        sys.exit(f"previewer: the disk's ids cannot be mapped (call {arguments[0]}): {reason}")
    return result


def user_namespace(mapping):
    """Return a descriptor of a new user namespace, which a child holds until it is open."""
    if not (child := os.fork()):
        call(UNSHARE, CLONE_NEWUSER)
        os.kill(os.getpid(), 19)  # SIGSTOP. Importing `signal` would slow every wake.
    if not os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1]):
        sys.exit(1)
    for name in ("uid_map", "gid_map"):
        os.write(os.open(f"/proc/{child}/{name}", os.O_WRONLY), mapping)
    namespace = os.open(f"/proc/{child}/ns/user", os.O_RDONLY)
    os.kill(child, 9)
    os.waitpid(child, 0)
    return namespace


folder, first, count = map(os.fsencode, sys.argv[1:])
attributes = (ctypes.c_uint64 * 4)(
    MOUNT_ATTR_IDMAP, 0, 0, user_namespace(b"0 %s %s" % (first, count))
)
tree = call(OPEN_TREE, AT_FDCWD, folder, OPEN_TREE_CLONE)
call(MOUNT_SETATTR, tree, b"", AT_EMPTY_PATH, attributes, ctypes.sizeof(attributes))
call(UMOUNT, folder, 0)
call(MOVE_MOUNT, tree, b"", AT_FDCWD, folder, MOVE_MOUNT_F_EMPTY_PATH)
