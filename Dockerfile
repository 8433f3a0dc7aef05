# Compiles the runner, the reduced bench binary that measures inside an image. bench uses this when
# its own binary does not start in the base image. The Rust image is an old one, so that the runner
# works with its glibc and every newer one. A static binary would not do, as it could not load NVML.
ARG RUST_IMAGE=rust:1.95-slim-bullseye
FROM ${RUST_IMAGE}
WORKDIR /usr/src/bench
COPY . .
RUN cargo build --release --locked --no-default-features \
    && install -D target/release/bench /usr/local/bin/bench \
    && rm -rf target
