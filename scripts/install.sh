#!/usr/bin/env bash
# What `make install` runs: VERSION=1.2.3 scripts/install.sh DESTDIR PREFIX
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

if (($# != 2)) || [[ $2 != /* || $2 == *[![:alnum:]/._+@-]* ]]; then
    echo "install: PREFIX must be an absolute path with no spaces or special characters" >&2
    exit 2
fi
prefix=${2%/}
root=$1$prefix

# put PATH: installs standard input under the prefix.
put() {
    mkdir -p "$(dirname "$root/$1")"
    cat >"$root/$1"
    chmod 644 "$root/$1"
}

fill_in() {
    sed -e "s|@PREFIX@|$prefix|g" -e "s|@VERSION@|${VERSION:?}|g" "$1"
}

install -D -m 755 build/mq-sidecar "$root/bin/mq-sidecar"
put lib/libmqsidecar.a <build/libmqsidecar.a
put include/mq_sidecar.h <proto/c/mq_sidecar.h
put share/mq-sidecar/sidecar.proto <proto/sidecar.proto
put share/mq-sidecar/sidecar.conf <conf/systemd/sidecar.conf
put lib/sysusers.d/mq-sidecar.conf <conf/systemd/sysusers.conf
fill_in proto/c/mq-sidecar.pc.in | put lib/pkgconfig/mq-sidecar.pc
fill_in conf/systemd/mq-sidecar.service.in | put lib/systemd/system/mq-sidecar.service
build/mq-sidecar help --man | put share/man/man1/mq-sidecar.1
build/mq-sidecar help --bash-completion | put share/bash-completion/completions/mq-sidecar
echo "installed $root/bin/mq-sidecar; a config file to start from is $root/share/mq-sidecar/sidecar.conf"
