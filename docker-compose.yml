# A cluster on this machine. Whoever reaches the scheduler can run code on it: see docs/guides/deployment.md.
name: distfs

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped # a worker that loses its scheduler exits with 0, which on-failure would not restart
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-worker: &worker
  <<: *service
  depends_on:
    scheduler:
      condition: service_healthy
  environment:
    DASK_SCHEDULER_ADDRESS: tcp://${DISTFS_SCHEDULER_HOST:-scheduler}:${DISTFS_PORT:-8786}
    DISTFS_RUNS: /runs
  volumes: ["runs:/runs"]

services:
  scheduler:
    <<: *service
    # DISTFS_BIND is an address inside the container. What the host exposes is under `ports`.
    command: >-
      dask scheduler --host ${DISTFS_BIND:-0.0.0.0} --port ${DISTFS_PORT:-8786}
      --dashboard-address ${DISTFS_BIND:-0.0.0.0}:${DISTFS_DASHBOARD_PORT:-8787}
    environment:
      # By default any page open in a browser could read the dashboard.
      DASK_DISTRIBUTED__SCHEDULER__DASHBOARD__BOKEH_APPLICATION__ALLOW_WEBSOCKET_ORIGIN: >-
        ["localhost:${DISTFS_DASHBOARD_PORT:-8787}", "127.0.0.1:${DISTFS_DASHBOARD_PORT:-8787}"]
    ports:
      - 127.0.0.1:${DISTFS_PORT:-8786}:${DISTFS_PORT:-8786}
      - 127.0.0.1:${DISTFS_DASHBOARD_PORT:-8787}:${DISTFS_DASHBOARD_PORT:-8787}
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import socket; socket.create_connection(("127.0.0.1", ${DISTFS_PORT:-8786}))
      interval: 10s
      start_period: 60s

  # Runs the jobs' searches and no fits, so a crashing fit cannot kill a job's coordinator.
  coordinator:
    <<: *worker
    command: >-
      dask worker --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0
      ${DISTFS_BIND:+--host=${DISTFS_BIND}} --resources coordinator=${DISTFS_JOBS:-8}

  # One core each. There is no memory limit because Dask cannot spill an engine's state.
  worker:
    <<: *worker
    command: >-
      dask worker --nthreads 1 --memory-limit 0 --no-dashboard --dashboard-address 127.0.0.1:0
      ${DISTFS_BIND:+--host=${DISTFS_BIND}}
    deploy:
      replicas: ${DISTFS_WORKERS:-2}

volumes:
  runs:
