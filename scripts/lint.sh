#!/usr/bin/env bash
# Runs every linter and format check: scripts/lint.sh [--fix] [FILE or FOLDER...]
# With --fix it reformats instead. With no names it takes every file that git does not ignore.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
# shellcheck source=scripts/venv.sh
. scripts/venv.sh

fix=false
if [[ ${1-} == --fix ]]; then
    fix=true
    shift
fi

list_files() {
    if [[ -e .git ]]; then
        git ls-files --cached --others --exclude-standard -- "$@"
    else
        find "${@:-.}" -type f -not -path './build/*' -not -path '*/target/*' | sed 's,^\./,,'
    fi
}

c=() headers=() python=() typed=() shell=() go=() java=()
while read -r file; do
    [[ -f $file ]] || continue
    kind=${file##*.}
    if [[ ${file##*/} != *.* ]]; then
        case $(head -c 80 "$file" | tr -d '\0' | head -n 1) in
        '#!'*python*) kind=py ;;
        '#!'*sh) kind="sh" ;;
        esac
    fi
    case $kind:$file in
    *_pb2.py | *.pb.go) ;;
    c:*) c+=("$file") ;;
    h:*) headers+=("$file") ;;
    py:tests/*) python+=("$file") ;;
    py:*) python+=("$file") typed+=("$file") ;;
    sh:*) shell+=("$file") ;;
    go:*) go+=("$file") ;;
    java:*) java+=("$file") ;;
    esac
done < <(list_files "$@")

failed=()

# check COUNT NAME COMMAND...: runs the command, unless there are no files for it.
check() {
    local count=$1 name=$2
    shift 2
    ((count)) || return 0
    echo "lint: $name"
    "$@" || failed+=("$name")
}

tidy() {
    local flags
    read -ra flags < <(make -s --no-print-directory print-cflags)
    printf '%s\0' "$@" | xargs -0 -P "$(nproc)" -I {} clang-tidy-22 --quiet {} -- "${flags[@]}" -fno-caret-diagnostics
}

go_format() {
    ! gofmt -l "$@" | sed 's/$/: not formatted/' | grep .
}

format_java() {
    python3 scripts/java_tool.py google-java-format --aosp "$@"
}

check_java_format() {
    format_java --dry-run --set-exit-if-changed "$@" | sed 's/$/: not formatted/'
}

# Go programs outside the library's module use it, so they are vetted from inside it.
go_vet() (
    root=$PWD
    cd proto/go && go vet ./... || exit
    for file; do
        [[ $file == proto/go/* ]] || go vet "$root/$file" || exit
    done
)

all_c=("${c[@]}" "${headers[@]}")
if $fix; then
    check ${#all_c[@]} clang-format clang-format-22 -i "${all_c[@]}"
    check ${#python[@]} "ruff check" ruff check --quiet --fix-only "${python[@]}"
    check ${#python[@]} "ruff format" ruff format --quiet "${python[@]}"
    check ${#go[@]} gofmt gofmt -w "${go[@]}"
    check ${#java[@]} google-java-format format_java --replace "${java[@]}"
else
    check ${#all_c[@]} clang-format clang-format-22 --dry-run --Werror "${all_c[@]}"
    check ${#python[@]} "ruff check" ruff check --quiet --output-format concise "${python[@]}"
    check ${#python[@]} "ruff format" ruff format --quiet --check "${python[@]}"
    check ${#typed[@]} mypy mypy --no-error-summary "${typed[@]}"
    check ${#shell[@]} shellcheck shellcheck --external-sources "${shell[@]}"
    check ${#go[@]} gofmt go_format "${go[@]}"
    check ${#go[@]} "go vet" go_vet "${go[@]}"
    check ${#java[@]} google-java-format check_java_format "${java[@]}"
    check ${#java[@]} checkstyle python3 scripts/java_tool.py checkstyle -c scripts/checkstyle.xml "${java[@]}"
    check ${#c[@]} clang-tidy tidy "${c[@]}"
fi

if ((${#failed[@]})); then
    printf 'lint: FAILED: %s\n' "${failed[@]}" >&2
    exit 1
fi
