# The cluster's pods accept connections only from each other...
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distfs-members
spec:
  podSelector:
    matchLabels: {app: distfs}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: distfs}
---
# ...and the scheduler also from this namespace's pods that are labelled as clients.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distfs-clients
spec:
  podSelector:
    matchLabels: {app: distfs, role: scheduler}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {distfs-client: "true"}
      ports:
        - port: 8786
