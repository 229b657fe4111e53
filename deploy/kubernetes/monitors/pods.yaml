apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: onceseen
spec:
  selector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [onceseen-trainer, onceseen-edge] }
  # The rules and the dashboards know these two job names.
  jobLabel: app.kubernetes.io/name
  podMetricsEndpoints:
    - port: http
      interval: 30s
      authorization:
        credentials: { name: tokens, key: fleet }
