#!/bin/sh
# The conformance app for `exec`: the verbs `exclusive` and `ack` of app.py. It ignores SIGTERM. A lock stands
# for the marker file, since SIGKILL would leave that behind.
read -r verb gate
echo "start $MQ_ID"
[ "$verb" = ack ] && exit
trap '' TERM
exec 9>>"$gate.lock"
flock -n 9 || echo "overlap $MQ_ID"
until [ -e "$gate" ]; do sleep 0.2; done
