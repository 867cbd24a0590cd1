apiVersion: v1
kind: ConfigMap
metadata:
  name: distfs
data:
  DASK_SCHEDULER_ADDRESS: tls://distfs-scheduler:8786
  # Without this, Dask ignores the certificates and accepts anyone over plain TCP.
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /tls/ca.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /tls/own.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /tls/own.pem
  # Without these, one connection's TLS error can close another.
  DASK_DISTRIBUTED__SCHEDULER__PRELOAD: '["distfs.cluster.ssl_sockets"]'
  DASK_DISTRIBUTED__NANNY__PRELOAD: '["distfs.cluster.ssl_sockets"]'
  DASK_DISTRIBUTED__WORKER__PRELOAD: '["distfs.cluster.ssl_sockets"]'
  DISTFS_RUNS: /runs
