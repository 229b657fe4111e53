apiVersion: apps/v1
kind: Deployment
metadata:
  name: node
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: onceseen-edge }
  template:
    metadata:
      labels: { app.kubernetes.io/name: onceseen-edge }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: node
          image: onceseen-edge
          args: [serve]
          envFrom: [{ configMapRef: { name: node } }]
          env:
            - { name: ONCESEEN_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: fleet } } }
            - { name: ONCESEEN_MODELS_TOKEN, valueFrom: { secretKeyRef: { name: tokens, key: fleet } } }
          ports: [{ name: http, containerPort: 8000 }]
          readinessProbe:
            httpGet: { path: /v2/health/ready, port: http }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /v2/health/live, port: http }
            initialDelaySeconds: 15
            timeoutSeconds: 10
          resources:
            requests: { cpu: "1", memory: 512Mi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /var/lib/onceseen }
            - { name: tmp, mountPath: /tmp }
      volumes: [{ name: cache, emptyDir: {} }, { name: tmp, emptyDir: {} }]
---
apiVersion: v1
kind: Service
metadata:
  name: node
spec:
  selector: { app.kubernetes.io/name: onceseen-edge }
  # Feedback must reach the node that gave the answer.
  sessionAffinity: ClientIP
  ports: [{ name: http, port: 8000, targetPort: http }]
