#!/bin/sh
# The service is neither enabled nor started: its config file must first be edited. One that runs is restarted.
set -e
[ "$1" = configure ] || exit 0
getent passwd mq-sidecar >/dev/null ||
    adduser --quiet --system --group --no-create-home --home /var/lib/mq-sidecar mq-sidecar
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    deb-systemd-invoke try-restart mq-sidecar.service || true
fi
