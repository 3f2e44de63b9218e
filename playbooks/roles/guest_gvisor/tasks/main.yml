- name: Put gVisor beside the kernel, as it is the kernel of machines that it runs
  ansible.builtin.shell: |
    set -e
    cd /tmp
    apt-get -q download runsc
    dpkg-deb --fsys-tarfile runsc_*.deb | tar -xO ./usr/bin/runsc >/boot/runsc
    chmod 755 /boot/runsc
    rm runsc_*.deb
