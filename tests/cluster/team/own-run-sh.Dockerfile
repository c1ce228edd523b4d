# An image whose run.sh is the team's own: it prepares something for jobs, and then starts the stock script.
ARG BASE
FROM ${BASE}
RUN mv run.sh stock-run.sh && \
    printf '#!/bin/bash\nexport TEAM_TOOLS=ready\nexec /home/runner/stock-run.sh "$@"\n' >run.sh && chmod +x run.sh
