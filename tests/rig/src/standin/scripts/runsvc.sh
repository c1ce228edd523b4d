#!/bin/bash
# The stand-in's counterpart of the runner's runsvc.sh. It is run from the runner's home.

trap 'kill -INT $!' INT TERM
[[ ! -f .path ]] || PATH=$(<.path)

bin/RunnerService &
# A trapped signal ends the first wait, and the second then lasts until the service host has gone.
wait $!
trap - INT TERM
wait $!
