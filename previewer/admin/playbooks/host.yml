# `previewer host install` runs this, with the host's files prepared in {{ stage }}.
- name: A previewer host
  hosts: host
  gather_facts: false
  roles: [host_packages]
  vars:
    # After a probation, both run the new release already.
    running: "{{ 'restarted' if units.changed and not begun.changed else 'started' }}"
  tasks:
    - name: Install Caddy, and certbot if it is wanted
      ansible.builtin.apt:
        name: "{{ packages }}"
        install_recommends: false
        lock_timeout: 300

    - name: Save the database and the release that runs, if there is one
      ansible.builtin.script: "{{ stage }}/release.sh begin"
      register: begun
      changed_when: "'upgrading' in begun.stdout"

    - name: The new release
      block:
        - name: Unpack it beside the release that runs
          ansible.builtin.import_role:
            name: host_release

        - name: See that this host can run machines
          ansible.builtin.command: "{{ new_previewer }} node --check"
          changed_when: false
          when: not fleet

        - name: Build the guest image, which takes a few minutes the first time
          ansible.builtin.command: "{{ new_previewer }} image build"
          register: image
          changed_when: "'Packing' in image.stderr"
          when: not fleet

        # Without its files, it would fail deploys.
        - name: End the old server, and keep its visitors waiting
          ansible.builtin.script: "{{ stage }}/release.sh hold"
          when: begun.changed and unpacked.changed

        - name: Replace the release that runs
          ansible.builtin.import_role:
            name: host_release
            tasks_from: switch

        - name: Write the systemd units
          ansible.builtin.copy:
            src: "{{ stage }}/units/"
            dest: /etc/systemd/system/
            mode: "0644"
          register: units

        - name: Have systemd read them
          ansible.builtin.shell: >-
            systemctl daemon-reload &&
            systemd-analyze calendar "$(sed -n s/^OnCalendar=//p /etc/systemd/system/previewer-backup.timer)"
          when: units.changed or begun.changed

        - name: Start it on probation, and wait until it is healthy
          ansible.builtin.script: "{{ stage }}/release.sh try"
          when: begun.changed
      rescue:
        - name: Put the last release back
          ansible.builtin.script: "{{ stage }}/release.sh undo"
          when: begun.changed

        - name: Stop
          ansible.builtin.fail:
            msg: "{{ 'The last release runs again, with all its data. The configuration that was tried is in /etc/previewer.rejected.' if begun.changed else '' }}"

    - name: End its probation
      ansible.builtin.script: "{{ stage }}/release.sh finish"
      when: begun.changed

    - name: Leave it stopped, if that was asked for
      ansible.builtin.meta: end_play
      when: stopped

    - name: Run the node, unless that is Nomad's job
      ansible.builtin.systemd_service:
        name: previewer-node
        enabled: "{{ not fleet }}"
        state: "{{ 'stopped' if fleet else running }}"

    - name: Run the server
      ansible.builtin.systemd_service:
        name: previewer
        enabled: true
        state: "{{ running }}"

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
        validate: caddy validate --adapter caddyfile --config %s
      register: caddyfile

    - name: Run Caddy
      ansible.builtin.systemd_service:
        name: caddy
        enabled: true
        state: "{{ 'restarted' if caddyfile.changed or certificate.changed else 'started' }}"

    - name: Keep wildcard certificates and make backups, if the file asks for them
      ansible.builtin.systemd_service:
        name: "{{ item.key }}"
        enabled: "{{ item.value }}"
        state: "{{ 'stopped' if not item.value else 'restarted' if units.changed else 'started' }}"
      loop: "{{ optional_units | dict2items }}"

    - name: Wait for the server
      ansible.builtin.script: "{{ stage }}/release.sh confirm"
      changed_when: false

    - name: Take a sample through a preview's whole life
      ansible.builtin.command: /usr/local/bin/previewer doctor --deep
      register: doctor
      changed_when: false
      failed_when: false
      when: check
