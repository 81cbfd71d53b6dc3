#!/bin/sh
set -e
if [ "$1" = purge ]; then
    rm -rf "${DPKG_ROOT:-}/var/lib/mq-sidecar"
    rm -f "${DPKG_ROOT:-}/etc/systemd/system/multi-user.target.wants/mq-sidecar.service"
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
fi
