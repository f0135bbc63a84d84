# The sidecar's image. Build it in an unpacked release archive. Root needs no
# fusermount3, so the base gives only the certificates for a registry.
FROM alpine
COPY bin/envofs /usr/local/bin/
ENTRYPOINT ["envofs"]
