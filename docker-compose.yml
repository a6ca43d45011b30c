# Kafka, the demo's fleet as a producer, and a detector:
#
#   docker compose up --build --scale detector=2
#
# Each detector's live page gets one of the ports 8080-8083; `docker compose ps` says which.
name: streammahal

x-streammahal: &streammahal
  build: .
  environment:
    STREAMMAHAL_BOOTSTRAP_SERVERS: kafka:19092
  volumes:
    - ./configs/kafka.toml:/etc/streammahal.toml:ro
  depends_on:
    topic:
      condition: service_completed_successfully

services:
  kafka:
    image: &kafka apache/kafka:4.1.1
    ports:
      - 127.0.0.1:9092:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://localhost:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      # One node cannot hold the usual three replicas.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topic:
    image: *kafka
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic readings --partitions 4
    depends_on:
      kafka:
        condition: service_healthy

  producer:
    <<: *streammahal
    command: produce --config /etc/streammahal.toml --rate 500

  detector:
    <<: *streammahal
    command: consume --config /etc/streammahal.toml --emit incidents --serve 0.0.0.0:8080
    ports:
      - 127.0.0.1:8080-8083:8080
    restart: unless-stopped
    stop_grace_period: 1m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8080/health')"]
      interval: 10s
      start_period: 1m
