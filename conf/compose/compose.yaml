# A sidecar and an app that prints each message, with no broker. From this directory:
#   docker compose up --build
#   docker compose exec sidecar mq-sidecar send '{"orderId": 7}'
# For a real broker: MQ_KIND=kafka MQ_ADDRESS=kafka:9092 docker compose up
services:
  sidecar:
    build: ../..
    image: mq-sidecar
    environment:
      MQ_KIND: ${MQ_KIND:-memory}
      MQ_ADDRESS: ${MQ_ADDRESS:-127.0.0.1:9876}
    # The client id is tied to the host name; with a fixed one, a new container resumes at once.
    hostname: mq-sidecar
    ports: ["127.0.0.1:9464:9464"]
    volumes:
      - ./config:/etc/mq-sidecar:ro
      - socket:/run/mq-sidecar
      - state:/var/lib/mq-sidecar
    read_only: true
    cap_drop: [ALL]
    healthcheck:
      test: [CMD, mq-sidecar, status]
      interval: 5s
    stop_grace_period: 30s
    restart: unless-stopped

  # Put your own image and command here.
  app:
    build: ../..
    command: [exec, -s, orders, --socket, /run/mq-sidecar/sidecar.sock, --, cat]
    user: "1000:1000"
    group_add: ["10001"]
    # Compose stops the app first, so it drains while the sidecar is still there.
    depends_on:
      sidecar:
        condition: service_healthy
    volumes:
      - socket:/run/mq-sidecar:ro
    read_only: true
    stop_grace_period: 30s

volumes:
  socket:
  state:
