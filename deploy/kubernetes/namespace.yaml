apiVersion: v1
kind: Namespace
metadata:
  name: onceseen
  labels:
    pod-security.kubernetes.io/enforce: restricted
