# `previewer host install` runs this, with the host's files prepared in {{ stage }}.
- name: A previewer host
  hosts: host
  gather_facts: false
  tasks:
    - name: Install Python, which Ansible needs
      ansible.builtin.raw: >-
        test -d /usr/lib/python3/dist-packages/apt ||
        { apt-get -q update && DEBIAN_FRONTEND=noninteractive apt-get -qy install python3-apt; }
      register: python
      changed_when: python.stdout | trim | length > 0

    - name: Install system packages
      ansible.builtin.apt:
        name:
          - bubblewrap
          - ca-certificates
          - caddy
          - debian-archive-keyring
          - e2fsprogs
          - git
          - git-lfs
          - iproute2
          - mmdebstrap
          - nftables
          - openssh-client
          - python3-venv
          - qemu-system-x86
          - xfsprogs
        install_recommends: false
        cache_valid_time: 86400
        lock_timeout: 300

    - name: Add the server's user
      ansible.builtin.user:
        name: previewer
        system: true
        home: /nonexistent
        create_home: false
        shell: /usr/sbin/nologin

    - name: Send previewer
      ansible.builtin.copy:
        src: "{{ stage }}/release/"
        dest: /opt/previewer/{{ lookup('file', stage ~ '/release/version') }}/
        mode: "0644"

    - name: Install it
      ansible.builtin.shell: |
        set -e
        umask 022
        [ -x ../venv/bin/pip ] || python3 -m venv ../venv
        ../venv/bin/pip install --quiet --constraint constraints.txt *.whl
        ../venv/bin/pip install --quiet --no-deps --force-reinstall *.whl
        ln -sf /opt/previewer/venv/bin/previewer /usr/local/bin/previewer
        find .. -mindepth 1 -maxdepth 1 ! -name venv ! -samefile . -exec rm -r {} +
        touch installed
      args:
        chdir: /opt/previewer/{{ lookup('file', stage ~ '/release/version') }}
        creates: installed

    - name: Write the configuration
      ansible.builtin.copy:
        src: "{{ stage }}/etc/"
        dest: /etc/previewer/
        owner: root
        group: previewer
        mode: "0640"
        directory_mode: "0755"

    - name: Build the guest image, which takes a few minutes the first time
      ansible.builtin.command: /usr/local/bin/previewer image build
      register: image
      changed_when: "'Packing' in image.stderr"

    - name: Write the systemd units
      ansible.builtin.copy:
        src: "{{ stage }}/units/"
        dest: /etc/systemd/system/
        mode: "0644"
      register: units

    - name: Run the node and the server
      ansible.builtin.systemd_service:
        name: "{{ item }}"
        daemon_reload: "{{ units.changed }}"
        enabled: true
        state: "{{ 'restarted' if units.changed else 'started' }}"
      loop: [previewer-node, previewer]

    - name: Give Caddy the wildcard certificate
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: /etc/caddy/
        group: caddy
        mode: "0640"
      loop: "{{ query('fileglob', stage ~ '/etc/tls.*') }}"
      register: certificate

    - name: Configure Caddy
      ansible.builtin.copy:
        src: "{{ stage }}/Caddyfile"
        dest: /etc/caddy/Caddyfile
        mode: "0644"
        backup: true
      register: caddyfile

    - name: Run Caddy
      ansible.builtin.systemd_service:
        name: caddy
        enabled: true
        state: "{{ 'restarted' if caddyfile.changed or certificate.changed else 'started' }}"

    - name: Wait for the server. If it does not answer, see `journalctl -u previewer`
      ansible.builtin.uri:
        url: http://localhost:{{ port }}/healthz
        use_proxy: false
      register: health
      until: health.status == 200
      retries: 60
      delay: 3
