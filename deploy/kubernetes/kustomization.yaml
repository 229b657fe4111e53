# kubectl apply -k deploy/kubernetes. docs/reference/deployment.md says what to set first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: onceseen
resources: [namespace.yaml, trainer.yaml, nodes.yaml]
# Each needs its operator. Without one, take it out.
components: [monitors, ray]

configMapGenerator:
  - name: trainer
    literals:
      - ONCESEEN_STREAM=kafka://kafka:9092/images
      - ONCESEEN_LOG_FORMAT=json
  - name: node
    literals:
      - ONCESEEN_MODELS=onceseen=http://trainer:8001/models/onceseen
      - ONCESEEN_FEEDBACK=kafka://kafka:9092/images
      - ONCESEEN_POLL_SECONDS=10
      - ONCESEEN_LOG_FORMAT=json

images:
  - { name: onceseen-trainer, newName: registry.example.com/onceseen-trainer, newTag: 0.1.0 }
  - { name: onceseen-edge, newName: registry.example.com/onceseen-edge, newTag: 0.1.0 }
