# What the browser's image has besides the minimal one.
- name: Browser image
  hosts: image
  gather_facts: false
  environment: "{{ proxies }}"
  tasks:
    - name: Install Chromium, with fonts for most scripts and for emoji
      ansible.builtin.shell: |
        apt-get -q update
        apt-get -q install --yes --no-install-recommends chromium-headless-shell \
          fonts-liberation fonts-dejavu-core fonts-droid-fallback fonts-noto-color-emoji
      environment:
        DEBIAN_FRONTEND: noninteractive
