apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: distfs-runs
spec:
  accessModes: [ReadWriteMany] # any worker may coordinate a job while the coordinator is unavailable
  resources:
    requests: {storage: 20Gi}
---
# Runs the jobs' searches and no fits, so a crashing fit cannot kill a job's coordinator.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: distfs-coordinator
spec:
  replicas: 1
  selector:
    matchLabels: {app: distfs, role: coordinator}
  template:
    metadata:
      labels: {app: distfs, role: coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: distfs
          command: [dask, worker]
          args: [--nthreads=1, --memory-limit=0, --no-dashboard, "--dashboard-address=127.0.0.1:0", --resources=coordinator=8]
          envFrom:
            - configMapRef: {name: distfs}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: runs, mountPath: /runs}
      volumes:
        - name: tls
          secret:
            secretName: distfs-tls
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: worker.pem, path: own.pem}
        - name: runs
          persistentVolumeClaim: {claimName: distfs-runs}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: distfs-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: distfs, role: worker}
  template:
    metadata:
      labels: {app: distfs, role: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: distfs
          command: [dask, worker]
          args: [--nthreads=1, --memory-limit=0, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          envFrom:
            - configMapRef: {name: distfs}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: runs, mountPath: /runs}
      volumes:
        - name: tls
          secret:
            secretName: distfs-tls
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: worker.pem, path: own.pem}
        - name: runs
          persistentVolumeClaim: {claimName: distfs-runs}
