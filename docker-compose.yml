# The whole loop on one machine: docker compose up --build
# For trying it out. Its passwords are public, so every port is published on loopback only.
name: tracegrade

x-tracegrade: &tracegrade
  build: {context: ., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --list
      interval: 10s
      retries: 12

  topic:  # tracegrade never creates its source topics
    image: apache/kafka:4.1.0
    command:
      - sh
      - -ec
      - >-
        for topic in otlp_spans otlp_logs; do
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists
        --topic $$topic --partitions 4 --config max.message.bytes=16777216 --config retention.ms=86400000;
        done
    depends_on:
      kafka: {condition: service_healthy}

  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: tracegrade, POSTGRES_PASSWORD: tracegrade}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username tracegrade
      interval: 2s
      retries: 30

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    volumes: [./deploy/collector.yaml:/etc/otelcol-contrib/config.yaml:ro]
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:14318:4318"]
    depends_on:
      topic: {condition: service_completed_successfully}

  tracegrade:
    <<: *tracegrade
    environment:
      TRACEGRADE_CONFIG: /etc/tracegrade/tracegrade.yaml
      TRACEGRADE_DATABASE_URL: postgresql://tracegrade:tracegrade@postgres/tracegrade
      TRACEGRADE_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
      TRACEGRADE_API_TOKEN: ${TRACEGRADE_API_TOKEN:-local-compose-token}
      ANTHROPIC_API_KEY:  # passed through if set, for when you add a judge
    volumes: [./deploy/tracegrade:/etc/tracegrade:ro]
    ports: ["127.0.0.1:4318:4318", "127.0.0.1:14317:4317"]
    stop_grace_period: 30s
    depends_on:
      postgres: {condition: service_healthy}
      topic: {condition: service_completed_successfully}

  traffic:
    <<: *tracegrade
    command: [demo, --send, "http://collector:4318"]
    depends_on: [collector]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/tracegrade/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: [./deploy/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro]
    ports: ["127.0.0.1:9093:9093"]

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/tracegrade-uptime.json
    volumes:
      - ./deploy/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/tracegrade.yaml:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/tracegrade.yaml:ro
      - ./dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  kafka:
  postgres:
