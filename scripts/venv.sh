# shellcheck shell=bash
# For other scripts to source: puts the virtual environment and the toolchains of scripts/setup.sh first on PATH.
cache=${MQ_SIDECAR_CACHE:-$HOME/.cache/mq-sidecar}
venv=$cache/venv
toolchains=$cache/toolchains
PATH=$venv/bin:$toolchains/bin:$toolchains/jdk/bin:$PATH
if [[ -d $toolchains/jdk ]]; then
    export JAVA_HOME=$toolchains/jdk
fi
