apiVersion: v1
kind: Service
metadata:
  name: distfs-scheduler
spec:
  type: ClusterIP
  selector: {app: distfs, role: scheduler}
  ports:
    - port: 8786
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: distfs-scheduler
spec:
  replicas: 1
  strategy: {type: Recreate} # two schedulers would divide the workers between them
  selector:
    matchLabels: {app: distfs, role: scheduler}
  template:
    metadata:
      labels: {app: distfs, role: scheduler}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: scheduler
          image: distfs
          command: [dask, scheduler]
          args: [--protocol=tls, --host=0.0.0.0, --port=8786, --no-dashboard, "--dashboard-address=127.0.0.1:0"]
          envFrom:
            - configMapRef: {name: distfs}
          readinessProbe:
            tcpSocket: {port: 8786}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: distfs-tls
            items:
              - {key: ca.pem, path: ca.pem}
              - {key: scheduler.pem, path: own.pem}
