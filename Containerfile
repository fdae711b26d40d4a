# docker build -f Containerfile -t llm-gateway .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# Cargo features, separated by commas.
ARG FEATURES=otlp
RUN cargo build --locked --release --package llm-gateway --features "$FEATURES"

FROM docker.io/library/debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home llm-gateway \
    && install --directory --owner 10001 /var/lib/llm-gateway
COPY --from=build /src/target/release/llm-gateway /usr/local/bin/
USER 10001
EXPOSE 8080 9090
ENTRYPOINT ["llm-gateway"]
CMD ["serve", "--config", "/etc/llm-gateway/gateway.toml"]
