# shellcheck shell=sh
# The first step of each job. It prints its environment, and which of the pod's own credentials it can read.
env | sed 's/^/env: /'
echo "env: (user)=$(id)"
echo "env: (umask)=$(umask)"
grep -E '^(SigBlk|SigIgn|CapEff|NoNewPrivs)' /proc/self/status | sed -E 's/(.*):\s*/env: (\1)=/'
grep -E 'open files|processes' /proc/self/limits | sed -E 's/  +/)=/; s/^/env: (/'

if grep -qs 'JITCONFIG=' /proc/[0-9]*/environ; then echo "reads: the JIT config"; fi
if [ -r /home/runner/.credentials_rsaparams ]; then echo "reads: the runner's key"; fi
if [ -r /var/run/secrets/kubernetes.io/serviceaccount/token ]; then echo "reads: the service account's token"; fi
echo "said: the first step"
