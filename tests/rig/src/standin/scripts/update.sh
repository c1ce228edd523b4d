#!/bin/bash
# Finishes a self-update. The Listener starts this script and then exits.
listener=$1 root=$2 old=$3 new=$4

# A zombie keeps its entry in /proc, so a Listener that nobody reaps blocks the update.
while [[ -e /proc/$listener ]]; do sleep 0.05; done
"$root/safe_sleep.sh" 1

if [[ -L $root/bin ]]; then rm "$root/bin"; else mv "$root/bin" "$root/bin.$old"; fi
ln -s "$root/bin.$new" "$root/bin"
# The file is created in the inherited working directory, which need not be the runner's home.
touch update.finished
