# Brackish on one Kafka broker, one Cassandra node and MinIO. Not tested against a Docker engine: only
# `docker compose config` has checked this file. `infra/services` starts the same servers without Docker.
#
#   cd infra
#   docker compose up --detach --build
#   docker compose exec brackish brackish status
#   curl http://127.0.0.1:7070/v1/status
#
# Brackish has no accounts and so listens on loopback only, where a published port cannot reach it. It therefore
# shares the host's network, and finds the servers on the loopback ports that they publish. Docker Desktop needs host
# networking turned on in its settings. A `brackish` binary on the host can use compose/brackish.toml as it is.

name: brackish

services:
  brackish:
    build: ..
    network_mode: host
    volumes:
      - project:/project
      - ./compose/brackish.toml:/project/brackish.toml:ro
      # Put your own definitions here.
      - ../examples/pageviews/pageviews.sql:/project/pageviews.sql:ro
    depends_on:
      kafka: { condition: service_healthy }
      cassandra: { condition: service_healthy }
      s3: { condition: service_healthy }

  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "127.0.0.1:9092", --list]
      interval: 10s
      timeout: 20s
      start_period: 2m

  cassandra:
    image: cassandra:5.0
    ports: ["127.0.0.1:9042:9042"]
    environment:
      # The address that drivers are told to use.
      CASSANDRA_BROADCAST_RPC_ADDRESS: 127.0.0.1
      MAX_HEAP_SIZE: 1G
      HEAP_NEWSIZE: 256M
      JVM_EXTRA_OPTS: -Dchronicle.analytics.disable=true
    volumes: ["cassandra:/var/lib/cassandra"]
    healthcheck:
      test: [CMD, cqlsh, --execute, "SELECT release_version FROM system.local"]
      interval: 10s
      timeout: 20s
      start_period: 3m

  s3:
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-09-07T16-13-09Z}
    ports: ["127.0.0.1:9000:9000"]
    # A folder that is there at the start becomes a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/brackish && exec minio server --quiet /data"]
    environment:
      MINIO_ROOT_USER: brackish
      MINIO_ROOT_PASSWORD: brackish-local
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      timeout: 5s
      start_period: 1m

volumes:
  project:
  kafka:
  cassandra:
  s3:
