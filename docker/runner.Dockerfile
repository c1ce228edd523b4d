# The official runner image, under the supervisor.
ARG BASE=ghcr.io/actions/actions-runner:latest
ARG SUPERVISOR=runner-supervisor
FROM ${SUPERVISOR} AS supervisor

FROM ${BASE}
COPY --from=supervisor /runner-supervisor /usr/local/bin/
# A docker volume takes its owner from the directory that it is mounted on; without one it is root's.
RUN mkdir -p /home/runner/_work
ENTRYPOINT ["runner-supervisor"]
