# Mutual TLS:  docker compose -f docker-compose.yml -f deploy/compose.tls.yml up
# Paths are relative to docker-compose.yml. Each service holds only its own key.

x-tls: &tls
  # Without this, Dask ignores the certificates and accepts anyone over plain TCP.
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/ca.pem
  # Without these, one connection's TLS error can close another.
  DASK_DISTRIBUTED__SCHEDULER__PRELOAD: &preload '["distfs.cluster.ssl_sockets"]'
  DASK_DISTRIBUTED__NANNY__PRELOAD: *preload
  DASK_DISTRIBUTED__WORKER__PRELOAD: *preload

x-worker: &worker
  environment:
    <<: *tls
    DASK_SCHEDULER_ADDRESS: tls://${DISTFS_SCHEDULER_HOST:-scheduler}:${DISTFS_PORT:-8786}
    DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/worker.pem
  secrets: [ca.pem, worker.pem]

services:
  scheduler:
    # Dask's HTTP pages do not authenticate, so they listen only inside the container.
    command: >-
      dask scheduler --protocol tls --host ${DISTFS_BIND:-0.0.0.0} --port ${DISTFS_PORT:-8786}
      --no-dashboard --dashboard-address 127.0.0.1:0
    environment:
      <<: *tls
      DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/scheduler.pem
    ports: !override
      - ${DISTFS_PUBLISH:-127.0.0.1}:${DISTFS_PORT:-8786}:${DISTFS_PORT:-8786}
    secrets: [ca.pem, scheduler.pem]
  coordinator: *worker
  worker: *worker

secrets:
  ca.pem:
    file: ${DISTFS_CERTIFICATES:-./deploy/certificates}/ca.pem
  scheduler.pem:
    file: ${DISTFS_CERTIFICATES:-./deploy/certificates}/scheduler.pem
  worker.pem:
    file: ${DISTFS_CERTIFICATES:-./deploy/certificates}/worker.pem
