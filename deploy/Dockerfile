# Build it from the repository's root: docker build --file deploy/Dockerfile --tag unrouted .
FROM rust:1.91-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package unrouted

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 /var/lib/unrouted
COPY --from=build /source/target/release/unrouted /usr/local/bin/
USER 65532:65532
ENV HOME=/var/lib/unrouted XDG_DATA_HOME=/var/lib
VOLUME /var/lib/unrouted
EXPOSE 9419
ENTRYPOINT ["unrouted"]
CMD ["watch", "--listen", "0.0.0.0:9419"]
