#!/usr/bin/env bash
# Installs what is missing on Debian or Ubuntu, and says what. It uses sudo only to install packages.
#   scripts/setup.sh build   the compiler and the C libraries
#   scripts/setup.sh fuzz    those, and clang with libFuzzer
#   scripts/setup.sh demo    those of build, and Java, Maven and Python for a local broker (the default)
#   scripts/setup.sh test    those of demo, and the linters and everything that the tests and the benchmark drive
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/venv.sh
. scripts/venv.sh
# shellcheck source=scripts/packages.sh
. scripts/packages.sh
# shellcheck source=scripts/toolchains.sh
. scripts/toolchains.sh

build=(build-essential pkg-config protobuf-compiler protobuf-c-compiler libprotobuf-c-dev libevent-dev libssl-dev
    libcurl4-openssl-dev libjansson-dev libinih-dev uthash-dev zlib1g-dev liblz4-dev libzstd-dev librdkafka-dev
    libsqlite3-dev libxxhash-dev libbsd-dev libunistring-dev)
test=(check shellcheck:shellcheck git:git openssl:openssl libfaketime chromium:chromium prometheus:promtool
    postgresql)

# install_python_tools PATTERN: installs the lines of requirements.txt that match.
install_python_tools() {
    local pins stamp=$venv/installed-for-$mode
    if [[ ! -x $venv/bin/pip ]] || ! has_version $PYTHON_VERSION "$venv/bin/python" --version; then
        install_python
        python$PYTHON_VERSION -m venv --clear "$venv"
    fi
    pins=$(grep "$1" scripts/requirements.txt)
    [[ -f $stamp && $(<"$stamp") == "$pins" ]] && return 0
    echo "setup: installing ${pins//$'\n'/ } into $venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r <(echo "$pins")
    echo "$pins" >"$stamp"
}

install_for_build() {
    install_apt_packages "${build[@]}"
    install_gcc
}

install_for_broker() {
    install_apt_packages ca-certificates
    install_java
    install_maven
}

mode=${1:-demo}
case $mode in
build)
    install_for_build
    ;;
fuzz)
    install_for_build
    install_clang
    ;;
demo)
    install_for_build
    install_for_broker
    install_python_tools '^protobuf'
    ;;
test)
    install_for_build
    install_for_broker
    install_python_tools '^[a-z]'
    install_apt_packages "${test[@]}"
    install_clang_tools
    install_go
    ;;
*)
    echo "usage: scripts/setup.sh [build|fuzz|demo|test]" >&2
    exit 2
    ;;
esac
