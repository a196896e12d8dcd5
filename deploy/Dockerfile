# `scripts/release` builds this image. Its context holds the static binary, the certificates of the
# public CAs, and an empty folder.
FROM scratch
COPY unrouted /usr/local/bin/unrouted
COPY ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --chown=65532:65532 data /var/lib/unrouted
USER 65532:65532
ENV PATH=/usr/local/bin HOME=/var/lib/unrouted XDG_DATA_HOME=/var/lib
VOLUME /var/lib/unrouted
EXPOSE 9419
ENTRYPOINT ["unrouted"]
CMD ["watch", "--listen", "0.0.0.0:9419"]
