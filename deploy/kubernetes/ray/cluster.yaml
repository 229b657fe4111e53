apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: workers
spec:
  headGroupSpec:
    rayStartParams: { num-cpus: "0", include-dashboard: "false" }
    template:
      spec:
        automountServiceAccountToken: false
        enableServiceLinks: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 10001
          fsGroup: 10001
          seccompProfile: { type: RuntimeDefault }
        containers:
          - name: head
            image: onceseen-trainer
            env:
              - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
              - { name: RAY_AUTH_MODE, value: token }
              - { name: RAY_AUTH_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: ray } } }
            ports: [{ name: gcs, containerPort: 6379 }, { name: client, containerPort: 10001 }]
            readinessProbe:
              tcpSocket: { port: 6379 }
            livenessProbe:
              tcpSocket: { port: 6379 }
              initialDelaySeconds: 60
              failureThreshold: 6
            resources:
              requests: { cpu: "2", memory: 4Gi }
              limits: { cpu: "2", memory: 4Gi }
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities: { drop: [ALL] }
            volumeMounts:
              - { name: home, mountPath: /var/lib/onceseen }
              - { name: tmp, mountPath: /tmp }
        volumes: [{ name: home, emptyDir: {} }, { name: tmp, emptyDir: {} }]
  workerGroupSpecs:
    - groupName: encoders
      replicas: 2
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: { node-manager-port: "6700" }
      template:
        spec:
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: worker
              image: onceseen-trainer
              env:
                - { name: RAY_USAGE_STATS_ENABLED, value: "0" }
                - { name: RAY_AUTH_MODE, value: token }
                - { name: RAY_AUTH_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: ray } } }
              readinessProbe:
                tcpSocket: { port: 6700 }
              livenessProbe:
                tcpSocket: { port: 6700 }
                initialDelaySeconds: 60
                failureThreshold: 6
              resources:
                requests: { cpu: "4", memory: 4Gi }
                limits: { cpu: "4", memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: home, mountPath: /var/lib/onceseen }
                - { name: tmp, mountPath: /tmp }
          volumes: [{ name: home, emptyDir: {} }, { name: tmp, emptyDir: {} }]
---
# Ray runs any code that it is sent, so only the trainer may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: workers
spec:
  podSelector:
    matchLabels: { ray.io/cluster: workers }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: { matchLabels: { ray.io/cluster: workers } }
        - podSelector: { matchLabels: { app.kubernetes.io/name: onceseen-trainer } }
