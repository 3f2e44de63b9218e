# Turns an unpacked Debian tree into the guest image. The roles named guest_* are the image's inputs.
- name: Guest image
  hosts: image
  gather_facts: false
  environment: "{{ proxies }}"
  roles:
    - guest_boot
    - guest_access
    - guest_tools
    - guest_postgres
    - guest_mariadb
    - guest_redis
    - guest_docker
    - guest_gvisor
