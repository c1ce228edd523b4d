# Only the binary, for `COPY --from` and for init containers. Run `cargo build --release` first.
FROM scratch
ARG TARGET=x86_64-unknown-linux-gnu
COPY target/${TARGET}/release/runner-supervisor /runner-supervisor
# A number, so that a pod with runAsNonRoot accepts it.
USER 65532
ENTRYPOINT ["/runner-supervisor"]
