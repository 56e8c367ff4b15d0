# Untested: this image has never been built.
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make build && mkdir /data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/agentbridge /agentbridge
COPY --from=build --chown=65534:65534 /data /data
USER 65534:65534
VOLUME /data
EXPOSE 8787
# Add --token-file, --issuer or --no-auth: the address is not loopback.
ENTRYPOINT ["/agentbridge", "serve", "--listen", "0.0.0.0:8787", "--data", "/data", "--logins", "/data/logins"]
