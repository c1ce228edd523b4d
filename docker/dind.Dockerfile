# Docker in Docker that stops when the runner has finished, and not before.
ARG BASE=docker:dind
ARG SUPERVISOR=runner-supervisor
FROM ${SUPERVISOR} AS supervisor

FROM ${BASE}
COPY --from=supervisor /runner-supervisor /usr/local/bin/
ENTRYPOINT ["runner-supervisor", "sidecar", "--", "dockerd-entrypoint.sh"]
