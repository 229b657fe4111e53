# One replica, since a home has one trainer. Its volume must be a disk, and not a network share.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trainer
spec:
  replicas: 1
  serviceName: trainer
  selector:
    matchLabels: { app.kubernetes.io/name: onceseen-trainer }
  template:
    metadata:
      labels: { app.kubernetes.io/name: onceseen-trainer }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: trainer
          image: onceseen-trainer
          args: [train, --homes, /var/lib/onceseen/homes]
          envFrom: [{ configMapRef: { name: trainer } }]
          env:
            - { name: ONCESEEN_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: fleet } } }
            - { name: ONCESEEN_CONSOLE_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: console } } }
          ports: [{ name: http, containerPort: 8001 }]
          startupProbe:
            httpGet: { path: /v2/health/live, port: http }
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: /v2/health/live, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { cpu: "4", memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/onceseen }
            - { name: tmp, mountPath: /tmp }
      volumes: [{ name: tmp, emptyDir: {} }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: trainer
spec:
  selector: { app.kubernetes.io/name: onceseen-trainer }
  ports: [{ name: http, port: 8001, targetPort: http }]
