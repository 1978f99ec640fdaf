# One stream on one machine. Every port is published on loopback only. See docs/guides/deployment.md.
name: deftstream

x-image: &image
  image: deftstream:cpu
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# These take the place of the same keys in deftstream.toml.
x-settings: &settings
  DEFTSTREAM_KAFKA__BOOTSTRAP: ${KAFKA_BOOTSTRAP:-kafka:29092}
  DEFTSTREAM_STORAGE__MLFLOW: ${MLFLOW_SERVER:-http://mlflow:5000}
  DEFTSTREAM_RULES__FILE: /etc/deftstream/rules/rules.toml

x-stream: &stream
  <<: *image
  environment: *settings
  env_file: [{path: .env, required: false}]
  volumes:
    - home:/var/lib/deftstream
    - ./deftstream.toml:/var/lib/deftstream/deftstream.toml:ro
    - ./rules:/etc/deftstream/rules:ro # a folder: a mounted file would miss an editor's rename
    - ./secrets:/run/secrets:ro
    - /tmp # on disk, since training spools its windows there
  depends_on:
    kafka: {condition: service_healthy}
    mlflow: {condition: service_healthy}
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.2.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:29092,OUTSIDE://:9092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:29092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:29093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:29092", --list]
      interval: 30s
      timeout: 20s
      start_period: 2m
      start_interval: 3s
    restart: unless-stopped

  mlflow:
    <<: *image
    # Only one service builds the image that all of them run.
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu, args: [TORCH_INDEX]}
    entrypoint: [mlflow, server]
    command:
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:5000,127.0.0.1:5000,localhost:5000
      - --backend-store-uri=sqlite:////var/lib/deftstream/mlflow.db
      - --artifacts-destination=/var/lib/deftstream/artifacts
    environment:
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    ports: ["127.0.0.1:5000:5000"]
    volumes: ["mlflow:/var/lib/deftstream", /tmp]
    healthcheck: &probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]
      interval: 15s
      start_period: 3m
      start_interval: 3s
    restart: unless-stopped

  worker:
    <<: *stream
    command: [worker]
    environment:
      <<: *settings
      DEFTSTREAM_METRICS__LISTEN: 0.0.0.0:9464
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
    stop_grace_period: 1m

  serve:
    <<: *stream
    command: [serve, --host, 0.0.0.0]
    environment:
      <<: *settings
      DEFTSTREAM_SERVE__TOKEN: ${DEFTSTREAM_SERVE__TOKEN:-}
    ports: ["127.0.0.1:8720:8720"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8720/readyz')"]
    stop_grace_period: 1m

  trainer:
    <<: *stream
    command: [trainer]

  webhook:
    <<: *stream
    profiles: [webhook]
    command: [webhook]

  console:
    <<: *stream
    command: [console, --host, 0.0.0.0]
    environment:
      <<: *settings
      DEFTSTREAM_CONSOLE__TOKEN: ${DEFTSTREAM_CONSOLE__TOKEN:-}
      DEFTSTREAM_CONSOLE__MLFLOW_URL: ${MLFLOW_SERVER:-http://127.0.0.1:5000}
    ports: ["127.0.0.1:8710:8710"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8710/healthz')"]

  # Any other command: docker compose run --rm deftstream status
  deftstream:
    <<: *stream
    profiles: [commands]
    command: [status]
    restart: "no"

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/deftstream.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/deftstream.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/deftstream.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  home:
  kafka:
  mlflow:
  prometheus:
  grafana:
