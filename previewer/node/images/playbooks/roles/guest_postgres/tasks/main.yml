- name: Install PostgreSQL, without Debian's own cluster
  ansible.builtin.shell: |
    set -e
    mkdir -p /etc/postgresql-common/createcluster.d
    echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/previewer.conf
    apt-get -q install --yes --no-install-recommends postgresql-17 postgresql-17-pgvector

- name: Call its programs directly, since Debian's wrapper starts Perl each time
  ansible.builtin.shell: ln -s /usr/lib/postgresql/17/bin/* /usr/local/bin/

- name: Create its cluster, role and database
  ansible.builtin.shell: |
    set -e
    export PGDATA=/var/lib/postgresql/data
    s6-setuidgid postgres initdb --locale=C.UTF-8 --auth=trust --no-sync
    s6-setuidgid postgres postgres --single -c exit_on_error=on postgres <<'SQL'
    CREATE ROLE preview LOGIN SUPERUSER PASSWORD 'preview'
    CREATE DATABASE preview OWNER preview
    SQL

- name: Suit it to a small machine
  ansible.builtin.copy:
    content: |
      listen_addresses = '127.0.0.1'
      shared_buffers = 64MB
      max_wal_size = 256MB
      jit = off
      # load-dump creates all tables in one transaction.
      max_locks_per_transaction = 256
    dest: /var/lib/postgresql/data/postgresql.auto.conf
    owner: postgres
    group: postgres
    mode: "0600"

- name: Offer it as a service, which stays off until a project asks for it
  ansible.builtin.copy:
    src: postgres
    dest: /etc/previewer/offered/
    mode: "0755"
