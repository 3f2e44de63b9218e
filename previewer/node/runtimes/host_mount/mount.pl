# What a holder does to the guest's root file system: perl -e SCRIPT ACTION ARGUMENT...
# `mount` can map ids only from util-linux 2.39 on, and Debian 12 has 2.38.

my ($SYS_SETRESUID, $SYS_SETRESGID, $SYS_PRCTL) = (117, 119, 157);
my ($SYS_MOUNT, $SYS_UMOUNT, $SYS_UNSHARE, $SYS_SYNCFS) = (165, 166, 272, 306);
my ($SYS_OPEN_TREE, $SYS_MOVE_MOUNT, $SYS_MOUNT_SETATTR) = (428, 429, 442);
my ($PR_SET_SECUREBITS, $SECBIT_NO_SETUID_FIXUP, $CLONE_NEWUSER, $MS_BIND) = (28, 4, 0x10000000, 4096);
my ($AT_FDCWD, $AT_EMPTY_PATH, $OPEN_TREE_CLONE) = (-100, 0x1000, 1);
my ($MOUNT_ATTR_IDMAP, $MOVE_MOUNT_F_EMPTY_PATH) = (0x100000, 4);

sub call {
    my ($purpose, $number, @arguments) = @_;
    my $result = syscall $number, @arguments;
    die "previewer: cannot $purpose: $!\n" if $result < 0;
    return $result;
}

# Return a handle of a new user namespace, which is also mounted on `file` if there is one.
# The namespace belongs to its own first id. If it were root's, the kernel would count the guest's
# inotify watches and the like against the host's root, and so against every other container.
sub make_user_namespace {
    my ($first, $count, $file) = @_;
    pipe my $ready, my $tell;
    my $child = fork // die "previewer: cannot fork: $!\n";
    if (!$child) {
        call 'keep capabilities', $SYS_PRCTL, $PR_SET_SECUREBITS, $SECBIT_NO_SETUID_FIXUP;
        call 'change ids', $_, ($first + 0) x 3 for $SYS_SETRESGID, $SYS_SETRESUID;
        call 'make a user namespace', $SYS_UNSHARE, $CLONE_NEWUSER;
        syswrite $tell, 'x';
        sleep;
    }
    close $tell;
    sysread $ready, my $byte, 1 or exit 1;
    for my $name ('uid_map', 'gid_map') {
        open my $map, '>', "/proc/$child/$name" or die "previewer: $name: $!\n";
        syswrite $map, "0 $first $count\n" or die "previewer: $name: $!\n";
    }
    my $path = "/proc/$child/ns/user";
    open my $namespace, '<', $path or die "previewer: $path: $!\n";
    call 'keep the user namespace', $SYS_MOUNT, $path, $file, 0, $MS_BIND, 0 if $file;
    kill 'KILL', $child;
    waitpid $child, 0;
    return $namespace;
}

# Replace the mount by one with the host's ids for the guest's. The disk keeps the guest's own.
sub map_ids {
    my ($root, $first, $count, $file) = @_;
    my $namespace = make_user_namespace($first, $count, $file);
    my $tree = call 'copy the mount', $SYS_OPEN_TREE, $AT_FDCWD, $root, $OPEN_TREE_CLONE;
    my $change = pack 'Q4', $MOUNT_ATTR_IDMAP, 0, 0, fileno $namespace;
    call 'map the ids', $SYS_MOUNT_SETATTR, $tree, '', $AT_EMPTY_PATH, $change, length $change;
    call 'unmount the disk', $SYS_UMOUNT, $root, 0;
    call 'mount the root', $SYS_MOVE_MOUNT, $tree, '', $AT_FDCWD, $root, $MOVE_MOUNT_F_EMPTY_PATH;
}

# Return once a write has failed. This starts no program, so it outlasts a guest's fork bomb.
sub keep_syncing {
    open my $root, '<', shift or die "previewer: $!\n";
    sleep 5 while syscall($SYS_SYNCFS, fileno $root) == 0;
}

my $action = shift;
main->can($action)->(@ARGV);
