# For the KubeRay operator. The trainer's image must have been built with the extra ray.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [cluster.yaml]
configMapGenerator:
  - name: trainer
    behavior: merge
    literals: ["ONCESEEN_WORKERS=ray://workers-head-svc:10001"]
patches:
  - target: { kind: StatefulSet, name: trainer }
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: RAY_AUTH_MODE, value: token }
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: RAY_AUTH_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: ray } } }
