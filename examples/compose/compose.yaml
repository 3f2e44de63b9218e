services:
  web:
    build: .
    init: true
    ports: ["8080:80"]
    depends_on: [db]
  db:
    image: redis
    command: [redis-server, --appendonly, "yes", --dir, /data, --protected-mode, "no"]
    ports: ["6379:6379"]
    volumes: ["data:/data"]

volumes:
  data:
