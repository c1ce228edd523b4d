# Only the binary, for `COPY --from` and for init containers. Run `cargo build --release` first.
ARG TARGET=x86_64-unknown-linux-gnu
# The builder's own architecture, which only BuildKit tells.
ARG BUILT_ON=${BUILDARCH:-amd64}

FROM scratch AS binary
ARG TARGET
COPY target/${TARGET}/release/runner-supervisor /runner-supervisor
# Only a static binary starts in an empty image. A builder prints the command of a step that fails, and --version
# ignores what follows it.
SHELL ["/runner-supervisor", "--version", "runner-supervisor must be static: 'no such file or directory' means that it is dynamically linked. Build a static one with: RUSTFLAGS='-C target-feature=+crt-static' cargo build --release"]

# A binary for another architecture cannot be run. The classic builder runs even the stages that are not needed, so the
# check is a trigger, which only the chosen stage sets off.
FROM binary AS amd64-x86_64-unknown-linux-gnu
ONBUILD RUN .
FROM binary AS arm64-aarch64-unknown-linux-gnu
ONBUILD RUN .
FROM binary AS amd64-aarch64-unknown-linux-gnu
FROM binary AS arm64-x86_64-unknown-linux-gnu
FROM ${BUILT_ON}-${TARGET} AS checked

FROM scratch
COPY --from=checked /runner-supervisor /runner-supervisor
# A number, so that a pod with runAsNonRoot accepts it.
USER 65532
ENTRYPOINT ["/runner-supervisor"]
