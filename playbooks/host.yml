# `previewer host install` runs this, with the host's files prepared in {{ stage }}.
- name: A previewer host
  hosts: host
  gather_facts: false
  roles: [host_release]
  tasks:
    - name: Install Caddy
      ansible.builtin.apt:
        name: caddy
        install_recommends: false
        lock_timeout: 300

    - name: Build the guest image, which takes a few minutes the first time
      ansible.builtin.command: /usr/local/bin/previewer image build
      register: image
      changed_when: "'Packing' in image.stderr"
      when: not fleet

    - name: Write the systemd units
      ansible.builtin.copy:
        src: "{{ stage }}/units/"
        dest: /etc/systemd/system/
        mode: "0644"
      register: units

    - name: Run the node, unless that is Nomad's job
      ansible.builtin.systemd_service:
        name: previewer-node
        daemon_reload: "{{ units.changed }}"
        enabled: "{{ not fleet }}"
        state: "{{ 'stopped' if fleet else 'restarted' if units.changed else 'started' }}"

    - name: Run the server
      ansible.builtin.systemd_service:
        name: previewer
        enabled: true
        state: "{{ 'restarted' if units.changed else 'started' }}"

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
