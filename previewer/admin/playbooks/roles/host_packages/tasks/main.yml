# A new image may have had its lists of packages deleted so lately that they pass for fresh.
- name: Install Python, which Ansible needs
  ansible.builtin.raw: >-
    ls -d /usr/lib/python3/dist-packages/apt /var/lib/apt/lists/*_Packages* >/dev/null 2>&1 ||
    { apt-get -q update && DEBIAN_FRONTEND=noninteractive apt-get -qy install python3-apt; }
  register: python
  changed_when: python.stdout | trim | length > 0

- name: Install system packages
  ansible.builtin.apt:
    name:
      - bubblewrap
      - ca-certificates
      - crun
      - debian-archive-keyring
      - e2fsprogs
      - git
      - git-lfs
      - iproute2
      - mmdebstrap
      - nftables
      - openssh-client
      - psmisc
      - python3-venv
      - qemu-system-x86
      - restic
      - xfsprogs
    install_recommends: false
    cache_valid_time: 86400
    lock_timeout: 300

- name: Look for npm, which knows its registry and fetches the terminal's script
  ansible.builtin.shell: command -v npm
  register: npm
  changed_when: false
  failed_when: false

- name: Install npm
  ansible.builtin.apt:
    name: npm
    install_recommends: false
    lock_timeout: 300
  when: npm.rc != 0

- name: Add the server's user
  ansible.builtin.user:
    name: previewer
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
