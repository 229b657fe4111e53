# Gives an NVIDIA GPU to the trainer and the edge node. It needs the NVIDIA Container Toolkit.
x-gpu: &gpu
  resources:
    reservations:
      devices:
        - { driver: nvidia, count: 1, capabilities: [gpu] }

services:
  trainer:
    build:
      args:
        TORCH_INDEX: ""
    environment:
      ONCESEEN_DEVICE: cuda
    deploy: *gpu
  edge:
    build:
      args:
        GPU_RUNTIME: onnxruntime-gpu[cuda,cudnn]==1.32.0
    environment:
      ONCESEEN_DEVICE: cuda
    deploy: *gpu
