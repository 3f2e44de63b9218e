# What a container's holder does to the guest's root file system: perl -e SCRIPT ACTION ARGUMENT...
# `mount` can map ids only from util-linux 2.39 on, and Debian 12 has 2.38.

my ($SYS_SETRESUID, $SYS_SETRESGID, $SYS_PRCTL, $SYS_MOUNT) = (117, 119, 157, 165);
my ($SYS_UNSHARE, $SYS_SYNCFS) = (272, 306);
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

# The namespace belongs to its own first id. If it were root's, the kernel would count the guest's
# inotify watches and the like against the host's root, and so against every other container.
sub make_user_namespace {
    my ($file, $first, $count) = @_;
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
    call 'keep the user namespace', $SYS_MOUNT, "/proc/$child/ns/user", $file, 0, $MS_BIND, 0;
    kill 'KILL', $child;
    waitpid $child, 0;
}

# Mount `source` on `target` with the guest's ids. The disk itself keeps the ids that the guest sees.
sub map_ids {
    my ($source, $target, $file, $first, $count) = @_;
    make_user_namespace($file, $first, $count);
    open my $namespace, '<', $file or die "previewer: $file: $!\n";
    my $tree = call 'copy the mount', $SYS_OPEN_TREE, $AT_FDCWD, $source, $OPEN_TREE_CLONE;
    my $change = pack 'Q4', $MOUNT_ATTR_IDMAP, 0, 0, fileno $namespace;
    call 'map the ids', $SYS_MOUNT_SETATTR, $tree, '', $AT_EMPTY_PATH, $change, length $change;
    call 'mount the root', $SYS_MOVE_MOUNT, $tree, '', $AT_FDCWD, $target, $MOVE_MOUNT_F_EMPTY_PATH;
}

# Return once a write has failed. This starts no program, so it outlasts a guest's fork bomb.
sub keep_syncing {
    open my $root, '<', shift or die "previewer: $!\n";
    sleep 5 while syscall($SYS_SYNCFS, fileno $root) == 0;
}

my $action = shift;
main->can($action)->(@ARGV);
