# Builds the runner for an image's platform. bench uses this when its own binary does not start in the base image.
# An old glibc lets the runner start in every newer one; a static runner could not load NVML.
ARG RUST_IMAGE=rust:1.95-slim-bullseye
FROM ${RUST_IMAGE}
WORKDIR /usr/src/bench
COPY . .
RUN cargo build --release --locked --no-default-features \
    && install -D target/release/bench /usr/local/bin/bench \
    && rm -rf target
