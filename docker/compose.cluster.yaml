# PostgreSQL, two API replicas, a training worker and Dask. See docs/scaling.md.
name: betahat-cluster

x-image: &image
  build:
    context: ..
    args:
      EXTRAS: postgres,dask
  init: true
  restart: unless-stopped
  volumes:
    - home:/data

x-server: &server
  <<: *image
  # Longer than BETAHAT_SHUTDOWN_SECONDS.
  stop_grace_period: 30s
  depends_on:
    postgres:
      condition: service_healthy
  environment:
    BETAHAT_DATABASE_URL: postgresql://betahat@postgres/betahat
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    BETAHAT_DASK_SCHEDULER: tcp://dask-scheduler:8786
    # With none given, a key is generated, shared through the volume and printed by one server.
    BETAHAT_API_KEYS: ${BETAHAT_API_KEYS:-}
    BETAHAT_PREDICT_KEYS: ${BETAHAT_PREDICT_KEYS:-}

x-dask: &dask
  <<: *image
  entrypoint: [dask]
  networks: [dask]
  healthcheck:
    disable: true

services:
  api-1:
    <<: *server
    command: [serve, --role, api]
    networks: [public, database]
    ports:
      - 127.0.0.1:8000:8000

  api-2:
    <<: *server
    command: [serve, --role, api]
    networks: [public, database]
    ports:
      - 127.0.0.1:8001:8000

  worker:
    <<: *server
    command: [serve, --role, worker]
    networks: [database, dask]

  postgres:
    image: postgres:17
    restart: unless-stopped
    networks: [database]
    environment:
      POSTGRES_USER: betahat
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, betahat]
      interval: 3s
      retries: 20
    volumes:
      - database:/var/lib/postgresql/data

  dask-scheduler:
    <<: *dask
    command: [scheduler, --no-dashboard]

  dask-worker:
    <<: *dask
    command: [worker, "tcp://dask-scheduler:8786", --no-dashboard]
    depends_on: [dask-scheduler]
    volumes:
      - home:/data:ro
    deploy:
      replicas: 2

networks:
  public:
  database:
    internal: true
  # Dask runs whatever it is sent, so only the training worker may reach it.
  dask:
    internal: true

volumes:
  home:
  database:
