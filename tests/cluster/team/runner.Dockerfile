# A team's own image: the official one, with a tool of theirs that keeps a journal on a volume of theirs.
ARG BASE
FROM ${BASE}
USER root
RUN printf '#!/bin/sh\necho "$*" >>/var/log/team/journal\n' >/usr/local/bin/record && chmod +x /usr/local/bin/record
USER runner
