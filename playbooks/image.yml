# Turns an unpacked Debian tree into the guest image. The roles named guest_* are the image's inputs.
- name: Guest image
  hosts: image
  connection: tree
  gather_facts: false
  vars:
    ansible_python_interpreter: /usr/bin/python3
    ansible_remote_tmp: /tmp/ansible
  environment: "{{ proxies }}"
  roles:
    - guest_boot
    - guest_access
    - guest_tools
    - guest_postgres
  post_tasks:
    - name: Compile Python's modules, which is slow in an emulated guest
      ansible.builtin.shell: python3 -m compileall -q -j 0 /usr/lib/python3* /usr/local/lib/python3*

    - name: Remove what only the build needed
      ansible.builtin.shell: |
        apt-get clean
        rm -rf /var/lib/apt/lists/* /root/.cache /boot/vmlinuz-* /vmlinuz* /initrd.img*
