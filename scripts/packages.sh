# shellcheck shell=bash disable=SC2154
# For scripts/setup.sh to source, after venv.sh: installs packages from apt and from conda-forge.

RATTLER=py-rattler==0.30.2
is_apt_updated=false

run_as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "setup: there is no sudo; run this as root: $*" >&2
        exit 1
    fi
}

update_apt_index() {
    $is_apt_updated || run_as_root apt-get update -qq
    is_apt_updated=true
}

has_apt_package() {
    command -v apt-get >/dev/null || return 1
    update_apt_index
    [[ $(LC_ALL=C apt-cache policy "?exact-name($1)") == *"Candidate: "[0-9]* ]]
}

is_installed() {
    if [[ $1 == *:* ]]; then
        command -v "${1#*:}" >/dev/null
    else
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
    fi
}

# install_apt_packages PACKAGE[:COMMAND]...: skips a PACKAGE that is installed, or whose COMMAND is on PATH.
install_apt_packages() {
    local entry missing=()
    for entry; do
        is_installed "$entry" || missing+=("${entry%:*}")
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "setup: this is not Debian or Ubuntu, so make sure that you have the equivalents of: ${missing[*]}" >&2
        return 0
    fi
    echo "setup: installing ${missing[*]}"
    update_apt_index
    run_as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
    # The tests start servers of their own; these packages' services would only open ports.
    for entry in "${missing[@]}"; do
        if [[ $entry =~ ^(prometheus|postgresql)$ && -d /run/systemd/system ]]; then
            run_as_root systemctl disable --now "$entry"
        fi
    done
}

# install_conda_packages PREFIX SPEC...: replaces the environment at PREFIX.
# Without micromamba it uses rattler, the conda project's client library, which runs on the system's Python.
install_conda_packages() {
    local prefix=$1 downloads=$toolchains/downloads
    echo "setup: installing ${*:2} from conda-forge into $prefix"
    rm -rf "$prefix"
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --root-prefix "$downloads" --prefix "$prefix" \
            --override-channels --channel conda-forge "${@:2}"
        return
    fi
    install_apt_packages ca-certificates python3-venv
    /usr/bin/python3 -m venv "$downloads/venv"
    "$downloads/venv/bin/pip" install --quiet --disable-pip-version-check "$RATTLER"
    RATTLER_CACHE_DIR=$downloads "$downloads/venv/bin/python" - "$@" <<'PYTHON'
import asyncio, sys, rattler

async def install_packages(prefix: str, *specs: str) -> None:
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(install_packages(*sys.argv[1:]))
PYTHON
}
