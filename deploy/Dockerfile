# From the repository's root: docker build -f deploy/Dockerfile -t muster .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --bin muster

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/target/release/muster /muster
ENTRYPOINT ["/muster"]
