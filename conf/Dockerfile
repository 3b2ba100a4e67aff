# From the top of a checkout:
#
#     docker build -f conf/Dockerfile -t pagedis .
#
# docs/containers.md says how to run it, and how much memory to give it.

FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock ./
COPY src src
COPY benches benches
RUN cargo install --locked --path . --root /out

FROM debian:bookworm-slim
# The system's authorities are for a replica whose primary has a public certificate.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --system --gid 999 pagedis \
    && useradd --system --uid 999 --gid 999 pagedis \
    && install -d -o pagedis -g pagedis /data
COPY --from=build /out/bin/ /usr/local/bin/
# Protected mode stays on, so clients outside the container are served only once there is a password.
RUN printf '%s\n' 'bind * -::*' 'vm-enabled yes' 'vm-max-memory 256mb' > /etc/pagedis.conf

USER 999:999
WORKDIR /data
VOLUME /data
EXPOSE 6379
ENTRYPOINT ["pagedis-server", "/etc/pagedis.conf"]
