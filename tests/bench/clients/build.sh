#!/bin/bash
# Builds an app with an empty handler on each client library: build/bench/clients/{c,go,java,python,asyncio}.
# Each takes SUBSCRIPTION CONCURRENCY, connects to $MQ_SIDECAR_SOCKET, and drains on SIGTERM.
# $PYTHON names an interpreter that has protobuf.
set -euo pipefail
cd "$(dirname "$0")/../../.."
here=$PWD/tests/bench/clients
out=$PWD/build/bench/clients
mkdir -p "$out"

launcher() {
    local name=$1
    shift
    printf '#!/bin/bash\nexec %s"$@"\n' "$(printf '%q ' "$@")" >"$out/$name"
    chmod +x "$out/$name"
}

make -s build/tests/bench/clients/empty
launcher c "$PWD/build/tests/bench/clients/empty"

(cd proto/go && go build -o "$out/go" "$here/go/main.go")

mvn -B -q -f proto/java compile org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies
classes="$PWD/proto/java/target/classes:$PWD/proto/java/target/dependency/*:$out"
javac -cp "$classes" -d "$out" "$here/Empty.java"
launcher java java -cp "$classes" Empty

launcher python env "PYTHONPATH=$PWD/proto/python" "${PYTHON:-python3}" "$here/empty.py" threads
launcher asyncio env "PYTHONPATH=$PWD/proto/python" "${PYTHON:-python3}" "$here/empty.py" asyncio
