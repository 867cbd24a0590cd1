# Needs the Secret distfs-tls and an image: see docs/guides/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, scheduler.yaml, workers.yaml, network-policy.yaml]
images:
  - name: distfs
    newName: registry.example.com/distfs
    newTag: 0.2.0
