# One machine with everything on it. See docs/reference/deployment.md.
name: onceseen

x-service: &service
  restart: unless-stopped
  security_opt: [no-new-privileges:true]
  logging:
    driver: local

x-onceseen: &onceseen
  <<: *service
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 15s

x-checks: &checks
  interval: 15s
  timeout: 5s
  retries: 4
  start_period: 90s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.3.0
    # Any one of these makes the image drop its own settings, so all are given.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: CONTROLLER://:29093,INSIDE://:19092,HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      # Room for a phone's photos, also in a topic that is made by hand.
      KAFKA_MESSAGE_MAX_BYTES: 32000000
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_HEAP_OPTS: -Xmx512m
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      <<: *checks
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"]

  trainer:
    <<: *onceseen
    build:
      context: ..
      dockerfile: deploy/images/trainer.Dockerfile
      args:
        TORCH_INDEX: ${TORCH_INDEX:-}
    command: [train]
    # For any other setting, such as ONCESEEN_PUBLISH_TO.
    env_file:
      - path: trainer.env
        required: false
    environment:
      ONCESEEN_STREAM: ${STREAM:-kafka://kafka:19092/images}
      ONCESEEN_KAFKA_CREATE_TOPIC: "true"
      ONCESEEN_UNKNOWNS: ${UNKNOWNS:-}
      ONCESEEN_FEEDBACK: ${FEEDBACK:-}
      ONCESEEN_CONSOLE_TOKEN: ${CONSOLE_TOKEN:-}
      ONCESEEN_PORT: 8001
      ONCESEEN_TOKEN: ${FLEET_TOKEN:-}
      ONCESEEN_ALLOW_ANONYMOUS: "true"
    ports: ["127.0.0.1:8001:8001"]
    volumes: [trainer:/var/lib/onceseen]
    depends_on:
      kafka: { condition: service_healthy }
    healthcheck:
      <<: *checks
      test: &is-live
        - CMD
        - python3
        - -c
        - >-
          import http.client, os, sys;
          server = http.client.HTTPConnection('127.0.0.1', int(os.environ['ONCESEEN_PORT']));
          server.request('GET', '/v2/health/live');
          sys.exit(server.getresponse().status != 200)

  # It waits for no other service, since it can start from its own copy of the model.
  edge:
    <<: *onceseen
    build:
      context: ..
      dockerfile: deploy/images/edge.Dockerfile
    command: [serve]
    environment:
      ONCESEEN_MODELS: http://trainer:8001
      ONCESEEN_MODELS_TOKEN: ${FLEET_TOKEN:-}
      ONCESEEN_UNKNOWNS: ${UNKNOWNS:-}
      ONCESEEN_FEEDBACK: ${FEEDBACK:-}
      ONCESEEN_PORT: 8000
      ONCESEEN_ALLOW_ANONYMOUS: "true"
    ports: ["127.0.0.1:8000:8000"]
    volumes: [edge:/var/lib/onceseen]
    healthcheck:
      <<: *checks
      test: *is-live

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=400d
      - --storage.tsdb.retention.size=5GB
      - --web.listen-address=0.0.0.0:9090
    # Compose does not notice a change in a config, and this makes it start Prometheus anew.
    environment:
      FLEET_TOKEN: ${FLEET_TOKEN:-}
    configs:
      - { source: token, target: /run/onceseen-token }
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.listen-address=0.0.0.0:9093
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/onceseen/dashboards/learning.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/onceseen/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

configs:
  # A server without a token ignores the one that Prometheus sends.
  token:
    content: ${FLEET_TOKEN:-none}

volumes:
  kafka:
  trainer:
  edge:
  prometheus:
  alertmanager:
  grafana:
