# Opens the trainer's store to nodes on other machines, behind a token.
services:
  trainer:
    environment:
      ONCESEEN_TOKEN: ${FLEET_TOKEN:?put FLEET_TOKEN=a-long-secret in deploy/.env}
      ONCESEEN_ALLOW_ANONYMOUS: "false"
    ports: !override ["8001:8001"]
