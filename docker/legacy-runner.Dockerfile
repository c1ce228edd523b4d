# The runner image of legacy ARC (actions.summerwind.dev), with the supervisor in place of entrypoint.sh.
ARG BASE=summerwind/actions-runner:ubuntu-22.04
ARG SUPERVISOR=runner-supervisor
FROM ${SUPERVISOR} AS supervisor

FROM ${BASE}
COPY --from=supervisor /runner-supervisor /usr/local/bin/
# This also clears the base's CMD.
ENTRYPOINT ["runner-supervisor"]
