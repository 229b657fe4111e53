# For the KubeRay operator. The trainer's image must have been built with the extra ray.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [cluster.yaml]
configMapGenerator:
  - name: trainer
    behavior: merge
    literals: ["ONCESEEN_WORKERS=ray://workers-head-svc:10001"]
