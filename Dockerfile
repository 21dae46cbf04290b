# Not tested against a Docker engine.
#
#   docker build --tag brackish .
#   docker run --rm --network host brackish demo
#
# With no accounts Brackish listens on loopback only, where a published port (-p) cannot reach it. Use host
# networking, or add an account and [tls], and run `up --listen 0.0.0.0:7070`. If the port is published only on the
# host's loopback, or behind a proxy that ends TLS, `--plain-text` can take the place of [tls].

FROM rust:1.95-slim-bookworm AS build
COPY --from=node:22-bookworm-slim /usr/local /opt/node
ENV PATH="$PATH:/opt/node/bin"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends g++ libssl-dev make pkg-config zlib1g-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release --bin brackish \
    && cp target/release/brackish /usr/local/bin/

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libssl3 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home brackish \
    && install --directory --owner brackish --group brackish /project
COPY --from=build /usr/local/bin/brackish /usr/local/bin/
USER brackish
WORKDIR /project
ENTRYPOINT ["brackish"]
CMD ["up"]
