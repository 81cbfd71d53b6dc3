#!/usr/bin/env bash
# What `make deb` runs: packs what `make install` installs, for the Debian or Ubuntu release that built it.
# DEB_DIR is where the package goes; DEBFULLNAME and DEBEMAIL name its maintainer.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/mq-sidecar
architecture=$(dpkg --print-architecture)
package=${DEB_DIR:-build}/mq-sidecar_${VERSION:?}_$architecture.deb

scripts/install.sh "$root" /usr >/dev/null
strip --remove-section=.comment "$root/usr/bin/mq-sidecar"
strip --strip-debug --enable-deterministic-archives "$root/usr/lib/libmqsidecar.a"
gzip -9n "$root/usr/share/man/man1/mq-sidecar.1"
install -D -m 644 conf/systemd/sidecar.conf "$root/etc/mq-sidecar/sidecar.conf"
install -D -m 644 -t "$root/usr/share/doc/mq-sidecar" conf/debian/copyright
gzip -9n <CHANGELOG.md >"$root/usr/share/doc/mq-sidecar/changelog.gz"
install -D -m 755 -t "$root/DEBIAN" conf/debian/{postinst,prerm,postrm}.sh
for script in "$root"/DEBIAN/*.sh; do
    mv "$script" "${script%.sh}"
done
echo /etc/mq-sidecar/sidecar.conf >"$root/DEBIAN/conffiles"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

# dpkg-shlibdeps insists on being in a source package.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/mq-sidecar")

cat >"$root/DEBIAN/control" <<CONTROL
Package: mq-sidecar
Version: $VERSION
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-mq-sidecar} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: adduser, ${libraries#shlibs:Depends=}
Recommends: ca-certificates
Suggests: libprotobuf-c-dev
Section: net
Priority: optional
Description: ordered RocketMQ and Kafka consumer that runs beside a service
 It feeds local apps over a Unix socket, and moves a message that misses its
 deadline to a poison topic, so that one bad message does not stop its queue.
 The package also has the C client library.
CONTROL

dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "built $package"
