- name: Install pip, Node.js and npm
  ansible.builtin.shell: |
    set -e
    apt-get -q update
    apt-get -q install --yes --no-install-recommends python3-venv python3-pip nodejs npm

- name: Install uv, and the installer of other Python and Node.js versions
  ansible.builtin.shell: |
    . /etc/previewer/image.env
    pip install --break-system-packages --no-cache-dir --only-binary :all: uv==0.13.15 py-rattler==0.30.0

- name: Give those versions a folder
  ansible.builtin.copy:
    src: install
    dest: /opt/languages/
    owner: preview
    mode: "0755"
