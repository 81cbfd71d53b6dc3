# docker build -t mq-sidecar .
# Debian 13's librdkafka can do SCRAM with Kafka 4; Debian 12's cannot.
ARG BASE=debian:13-slim

FROM ${BASE} AS build
WORKDIR /src
COPY scripts/setup.sh scripts/venv.sh scripts/packages.sh scripts/toolchains.sh scripts/
RUN scripts/setup.sh build
COPY . .
RUN make -j"$(nproc)" deb

FROM ${BASE}
COPY --from=build /src/build/mq-sidecar_*.deb /tmp/
# A new volume takes its owner from the directory that it is mounted on.
RUN groupadd --gid 10001 mq-sidecar \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/mq-sidecar --shell /usr/sbin/nologin mq-sidecar \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /tmp/mq-sidecar_*.deb \
    && rm -rf /tmp/mq-sidecar_*.deb /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 -m 0755 /run/mq-sidecar \
    && install -d -o 10001 -g 10001 -m 0700 /var/lib/mq-sidecar
ENV MQ_SIDECAR_CONFIG=/etc/mq-sidecar/sidecar.conf
USER 10001:10001
EXPOSE 9464
ENTRYPOINT ["mq-sidecar"]
CMD ["run"]
