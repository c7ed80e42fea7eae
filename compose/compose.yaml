# Forebay on one Docker host. docs/operations.md says how to start it.
name: forebay

x-forebay: &forebay
  build:
    context: ..
    dockerfile: compose/Dockerfile
  restart: unless-stopped
  # Longer than FOREBAY_DRAIN_SECONDS.
  stop_grace_period: 30s
  depends_on:
    kafka: { condition: service_healthy }
    postgres: { condition: service_healthy }

x-settings: &settings
  FOREBAY_POSTGRES_DSN: postgresql://forebay@postgres/forebay
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  FOREBAY_KAFKA_BOOTSTRAP_SERVERS: kafka:9092
  FOREBAY_SECRET_KEY: ${FOREBAY_SECRET_KEY:?set it in .env}

services:
  api:
    <<: *forebay
    command: [serve]
    environment:
      <<: *settings
      FOREBAY_HOST: 0.0.0.0
      # The port is published on the host's loopback alone. Put a proxy with TLS in front of it.
      FOREBAY_BEHIND_PROXY: "true"
      FOREBAY_TOKEN: ${FOREBAY_TOKEN:?set it in .env}
      FOREBAY_METRICS_TOKEN: ${FOREBAY_METRICS_TOKEN:?set it in .env}
    ports: ["127.0.0.1:8420:8420"]
    networks: [stores, monitoring]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/healthz')"]
      interval: 10s

  worker:
    <<: *forebay
    command: [worker]
    environment:
      <<: *settings
      FOREBAY_LANDING_DIR: /landing
    volumes: ["./landing:/landing"]
    networks: [stores]
    deploy:
      replicas: 2

  # It has no login, so only the containers on `stores` can reach it.
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_MESSAGE_MAX_BYTES: "8388608"
    volumes: ["kafka:/var/lib/kafka/data"]
    networks: [stores]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/localhost/9092"]
      interval: 5s
      retries: 30

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, shared_buffers=256MB, -c, max_wal_size=4GB, -c, max_connections=250]
    shm_size: 256m
    environment:
      POSTGRES_USER: forebay
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    networks: [stores]
    healthcheck:
      test: [CMD, pg_isready, -h, localhost, -U, forebay]
      interval: 5s
      retries: 30

  # Its own pages have no login, so it has no published port.
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    secrets: [metrics_token]
    networks: [monitoring]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/forebay.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/forebay.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/forebay.json:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]

secrets:
  metrics_token:
    environment: FOREBAY_METRICS_TOKEN

networks:
  stores:
  monitoring:

volumes:
  kafka:
  postgres:
  prometheus:
  grafana:
