#!/usr/bin/env bash
# Runs the linters, then under ASan and UBSan the unit tests, the simulator and the end-to-end tests.
#   scripts/test.sh --slow     only the end-to-end tests that take minutes each
#   scripts/test.sh ARG...     only pytest, with those arguments: tests/e2e/test_cases.py -k kafka
set -uo pipefail
cd "$(dirname "$0")/.." || exit
# shellcheck source=scripts/venv.sh
. scripts/venv.sh

export MQ_SIDECAR=$PWD/build/sanitize/mq-sidecar UBSAN_OPTIONS=print_stacktrace=1
failed=()

step() {
    local name=$1 began=$SECONDS
    shift
    echo "=== $name"
    "$@" || failed+=("$name")
    echo "=== $name took $((SECONDS - began)) s"
}

# Tests of speed, memory and installation use the plain build.
build() {
    make -s -j"$(nproc)" WERROR=1 all && sanitized all
}

sanitized() {
    make -s -j"$(nproc)" WERROR=1 SANITIZE=1 "$@"
}

fill_cache() {
    PYTHONPATH=scripts:tests python3 -m support.fill_cache
}

# The tests mostly wait, so there are more workers than cores.
end_to_end() {
    pytest -q --numprocesses "${MQ_TEST_WORKERS:-6}" --dist worksteal --durations 10 "$@"
}

step build build
if ((${#failed[@]})); then
    :
elif [[ ${1-} == --slow ]]; then
    step "slow end-to-end tests" end_to_end -m slow --timeout 1200 "${@:2}"
elif (($#)); then
    step "end-to-end tests" end_to_end "$@"
else
    step lint scripts/lint.sh
    step "unit tests" sanitized unit
    step simulator sanitized sim
    step "brokers and previous release" fill_cache
    step "end-to-end tests" end_to_end -m "not slow"
fi

if ((${#failed[@]})); then
    printf 'FAILED: %s\n' "${failed[@]}"
    exit 1
fi
echo "PASSED in $SECONDS s"
