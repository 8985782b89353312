apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: omnivoice
resources:
  - storage.yaml
  - ownership.yaml
  - replicas.yaml
  - routing.yaml
  - scaling.yaml
images:
  - name: omnivoice-rt
    newName: registry.example.com/omnivoice-rt # Where you pushed the image.
    newTag: 0.1.0
