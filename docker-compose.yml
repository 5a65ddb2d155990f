# docker compose up --build --wait
# Settings come from the shell or from .env; see docs/deployment.md.
name: orvanta

x-orvanta: &orvanta
  build: .
  init: true
  restart: unless-stopped
  environment:
    ORVANTA_DATABASE_URL: postgresql://orvanta:${POSTGRES_PASSWORD:-orvanta}@postgres:5432/orvanta
    ORVANTA_BROKER_URL: redis://:${REDIS_PASSWORD:-orvanta}@redis:6379/0
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-checks: &checks
  interval: 30s
  timeout: 20s
  retries: 3
  start_period: 60s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: orvanta
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-orvanta}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *checks
      # Over TCP, because the image's first, temporary server listens only on a socket.
      test: pg_isready --host=127.0.0.1 --username=orvanta
      interval: 5s

  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:-orvanta}
    # On standard input, the password stays out of the list of processes.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        appendonly yes
        requirepass "$$REDISCLI_AUTH"
        END
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *checks
      test: redis-cli ping | grep -q PONG
      interval: 5s

  engine:
    <<: *orvanta
    command: celery -A orvanta worker -n engine@%h -Q orvanta --concurrency=2 --loglevel=info
    healthcheck:
      <<: *checks
      test: celery -A orvanta inspect ping --timeout=5 -d "engine@$$(hostname)"

  executor:
    <<: *orvanta
    build:
      context: .
      args:
        RUNTIMES: ${RUNTIMES:-}
        PACKAGES: ${PACKAGES:-}
    command: celery -A orvanta worker -n executor@%h -X orvanta --concurrency=4 --loglevel=info
    stop_grace_period: 1m
    volumes: ["builds:/data"]
    healthcheck:
      <<: *checks
      test: celery -A orvanta inspect ping --timeout=5 -d "executor@$$(hostname)"

  flower:
    <<: *orvanta
    # Every address of the container, which the host publishes on loopback alone.
    command: celery -A orvanta flower --address=0.0.0.0 --port=5555 --persistent --db=/data/flower
    ports: ["127.0.0.1:${FLOWER_PORT:-5555}:5555"]
    volumes: ["flower:/data"]
    healthcheck:
      <<: *checks
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"

volumes:
  postgres:
  redis:
  builds:
  flower:
