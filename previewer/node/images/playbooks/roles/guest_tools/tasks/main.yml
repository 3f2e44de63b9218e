- name: Install pip, Node.js and npm
  ansible.builtin.shell: |
    set -e
    apt-get -q update
    apt-get -q install --yes --no-install-recommends python3-venv python3-pip nodejs npm

# All machines share the image's blocks, so one that compiles nothing pays nothing for these.
# node-gyp before version 10 imports distutils, which only setuptools still has.
- name: Install compilers, and the headers that dependencies are most often built with
  ansible.builtin.command: >-
    apt-get -q install --yes --no-install-recommends build-essential pkgconf python3-dev libnode-dev
    libpq-dev libmariadb-dev-compat libsqlite3-dev libssl-dev libffi-dev libcurl4-openssl-dev
    libxml2-dev libxslt1-dev libyaml-dev libjpeg-dev zlib1g-dev gettext python3-setuptools

- name: Install a small editor, and the program with which load-dump reads zstd
  ansible.builtin.command: apt-get -q install --yes --no-install-recommends nano zstd

- name: Install uv, and the library that installs conda-forge's packages
  ansible.builtin.shell: |
    . /etc/previewer/image.env
    pip install --break-system-packages --no-cache-dir --only-binary :all: uv==0.13.15 py-rattler==0.30.0

- name: Give those packages a folder
  ansible.builtin.file:
    path: /opt/languages
    state: directory
    owner: preview
    mode: "0755"
