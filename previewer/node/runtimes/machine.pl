# What the node does inside a guest: perl -e SCRIPT ACTION..., with NUL-separated values on stdin.
# Perl, with no modules, because it starts several times faster than Python under emulation.

my ($entropy, $hostname, $machine_id, $host_key, $authorized_key) =
    split /\0/, do { local $/; <STDIN> };
my ($SYS_SYNC, $SYS_SETHOSTNAME, $RNDRESEEDCRNG) = (162, 170, 0x5207);

sub content {
    open my $file, '<', shift or return '';
    local $/;
    return <$file>;
}

sub replace {
    my ($path, $mode, $text) = @_;
    open my $file, '>', "$path.new" or die "$path: $!\n";
    chmod $mode, $file;
    print $file $text;
    close $file and rename "$path.new", $path or die "$path: $!\n";
}

# sshd writes this file once it listens. The node's deadline is shorter than this one.
sub await_sshd {
    for (1 .. 30_000) {
        return $1 if content('/run/sshd.pid') =~ /^(\d+)\n/;
        select undef, undef, undef, 0.01;
    }
    die "sshd does not listen\n";
}

sub reseed {
    open my $random, '>', '/dev/urandom' or die "/dev/urandom: $!\n";
    syswrite $random, $entropy;
    ioctl $random, $RNDRESEEDCRNG, 0 or die "reseeding: $!\n";
}

sub set_hostname {
    my $hosts = content('/etc/hosts') =~ s/^127\.0\.1\.1 .*/127.0.1.1 $hostname/mr;
    syscall($SYS_SETHOSTNAME, $hostname, length $hostname) == 0 or die "host name: $!\n";
    replace('/etc/hostname', 0644, "$hostname\n");
    replace('/etc/hosts', 0644, $hosts);
}

sub identify {
    set_hostname();
    replace('/etc/machine-id', 0444, "$machine_id\n");
    replace('/etc/ssh/authorized_keys', 0644, "$authorized_key\n");
    replace('/etc/ssh/ssh_host_ed25519_key', 0600, "$host_key\n");

    my $sshd = await_sshd();
    unlink '/run/sshd.pid', '/etc/ssh/ssh_host_ed25519_key.pub';
    kill 'HUP', $sshd;
    flush();
    await_sshd();
}

# Waits up to five seconds for a moment when no connection is in SYN_SENT or SYN_RECV.
sub await_handshakes {
    for (1 .. 50) {
        my $sockets = content('/proc/net/tcp') . content('/proc/net/tcp6');
        return if $sockets !~ /^ *\d+: \S+ \S+ 0[23] /m;
        select undef, undef, undef, 0.1;
    }
}

sub flush { syscall $SYS_SYNC }

main->can($_)->() for @ARGV;
