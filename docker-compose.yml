# Needs three secrets in .env; docs/deploy.md says how to make them.
name: claimwatch

x-claimwatch: &claimwatch
  build: .
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: [/tmp]
  restart: unless-stopped
  stop_grace_period: 30s
  # Any other CLAIMWATCH_ setting goes in this file.
  env_file: [{path: .env, required: false}]
  environment:
    CLAIMWATCH_DATABASE_URL: postgres://claimwatch:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/claimwatch
    CLAIMWATCH_REDIS_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    CLAIMWATCH_SECRET_KEY: ${CLAIMWATCH_SECRET_KEY:?set it in .env}
    CLAIMWATCH_BASE_URL: ${CLAIMWATCH_BASE_URL:-http://127.0.0.1:8000}
  volumes: ["data:/data"]
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-heartbeat: &heartbeat
  test: [CMD, sh, -c, 'test -n "$$(find "$$CLAIMWATCH_HEARTBEAT_FILE" -mmin -2)"']
  interval: 30s
  start_period: 1m

# Only the processes that call clusters get their credentials.
x-with-kubeconfigs: &with-kubeconfigs ["data:/data", "./kubeconfigs:/kubeconfigs:ro"]

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256mb
    environment:
      POSTGRES_USER: claimwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, claimwatch]
      interval: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    # It only carries messages, so nothing is saved.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      retries: 12

  migrate:
    <<: *claimwatch
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  web:
    <<: *claimwatch
    command: [web, --host, 0.0.0.0]
    # For a TLS proxy on this host.
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz', timeout=5)"]
      interval: 15s
      start_period: 30s

  worker:
    <<: *claimwatch
    command: [worker]
    volumes: *with-kubeconfigs
    healthcheck: *heartbeat

  beat:
    <<: *claimwatch
    command: [beat]
    healthcheck: *heartbeat

  watcher:
    <<: *claimwatch
    command: [watch]
    volumes: *with-kubeconfigs
    healthcheck: *heartbeat

volumes:
  data:
  postgres:
