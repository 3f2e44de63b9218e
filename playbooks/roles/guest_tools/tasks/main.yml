- name: Copy the host's extra certificate authorities
  ansible.builtin.copy:
    content: "{{ item }}\n"
    dest: /usr/local/share/ca-certificates/host-{{ number }}.crt
    mode: "0644"
  loop: "{{ authorities }}"
  loop_control:
    index_var: number
    label: "{{ number }}"

- name: Trust them
  ansible.builtin.command: update-ca-certificates

- name: Point package managers at the host's mirrors
  ansible.builtin.template:
    src: image.env.j2
    dest: /etc/previewer/image.env
    mode: "0644"

- name: Do the same for login shells
  ansible.builtin.file:
    src: /etc/previewer/image.env
    dest: /etc/profile.d/previewer.sh
    state: link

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

- name: Spare apt the translated package descriptions
  ansible.builtin.copy:
    content: |
      Acquire::Languages "none";
    dest: /etc/apt/apt.conf.d/50previewer
    mode: "0644"

- name: Install Git LFS, for objects that the server sends in
  ansible.builtin.shell: |
    set -e
    apt-get -q update
    apt-get -q install --yes --no-install-recommends git-lfs
    git lfs install --system --force --skip-repo --skip-smudge
