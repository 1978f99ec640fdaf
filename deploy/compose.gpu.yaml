# docker compose --file compose.yaml --file compose.gpu.yaml up --detach

x-gpu: &gpu
  image: deftstream:cuda
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  worker:
    <<: *gpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: cuda}
  trainer: *gpu
  deftstream: *gpu
