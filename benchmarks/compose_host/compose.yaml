services:
  web:
    build: .
    ports: ["8001:8000"]
    environment:
      SEED: ${SEED:-}
      PREVIEW_RANDOM: benchmark
      PREVIEW_DB_HOST: db
      PREVIEW_DB_PORT: "5432"
      PREVIEW_DB_NAME: postgres
      PREVIEW_DB_USER: postgres
      PREVIEW_DB_PASSWORD: ""
    depends_on:
      db: { condition: service_healthy }
  db:
    image: debian
    user: postgres
    environment: { PGDATA: /var/lib/postgresql/shop }
    volumes: ["data:/var/lib/postgresql"]
    command:
      - sh
      - -ec
      - |
        initdb --locale=C.UTF-8 --auth=trust
        echo 'host all all all trust' >>$$PGDATA/pg_hba.conf
        exec postgres -c listen_addresses='*' -c unix_socket_directories=/tmp
    stop_signal: SIGINT
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1]
      # Often until it is ready, and then so seldom that the checks take no time from the app.
      start_period: 1m
      start_interval: 100ms
      interval: 1m
volumes:
  data:
