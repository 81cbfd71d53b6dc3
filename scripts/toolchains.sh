# shellcheck shell=bash disable=SC2154
# For scripts/setup.sh to source, after packages.sh. Each install_* does nothing if PATH has the required version.
# Otherwise it installs that version, from apt if apt has it, and links it under $toolchains. System defaults stay.

GCC_VERSION=16
CLANG_VERSION=22
PYTHON_VERSION=3.15
JAVA_VERSION=25
MAVEN_VERSION=3.10.3
GO_VERSION=1.27.5

# has_version MINIMUM COMMAND...: whether the first version number that COMMAND prints is MINIMUM or later.
has_version() {
    local output
    output=$("${@:2}" 2>/dev/null) && [[ $output =~ [0-9]+(\.[0-9]+)* ]] &&
        printf '%s\n' "$1" "${BASH_REMATCH[0]}" | sort --version-sort --check=quiet
}

# link_command NAME TARGET
link_command() {
    mkdir -p "$toolchains/bin"
    ln -sfn "$2" "$toolchains/bin/$1"
    hash -r
}

# wrap_compiler NAME COMPILER [OPTION...]: makes a conda-forge compiler use the system's headers and libraries.
wrap_compiler() {
    printf '#!/usr/bin/env bash\nexec %q --sysroot=/ %s "$@"\n' "$2" "${*:3}" >"$2-system"
    chmod +x "$2-system"
    link_command "$1" "$2-system"
}

install_gcc() {
    has_version $GCC_VERSION cc -dumpversion && return
    if has_apt_package gcc-$GCC_VERSION; then
        install_apt_packages gcc-$GCC_VERSION
        link_command cc /usr/bin/gcc-$GCC_VERSION
        return
    fi
    local prefix=$toolchains/gcc machine target
    machine=$(uname -m)
    target=$machine-conda-linux-gnu
    install_conda_packages "$prefix" "gcc_impl_linux-${machine#x86_}=$GCC_VERSION"
    # Programs must run without $prefix: no run path into it, and no shared sanitizer runtime from it.
    sed -i 's|%{!static:-rpath [^}]*}||' "$prefix/lib/gcc/$target"/*/specs
    wrap_compiler cc "$prefix/bin/$target-gcc" -static-libasan -static-libubsan
}

install_clang_tools() {
    local tool tools=(clang-format clang-tidy)
    command -v clang-format-$CLANG_VERSION >/dev/null && command -v clang-tidy-$CLANG_VERSION >/dev/null && return
    if has_apt_package clang-tidy-$CLANG_VERSION; then
        install_apt_packages "${tools[@]/%/-$CLANG_VERSION}"
        return
    fi
    install_conda_packages "$toolchains/clang-tools" clang-tools=$CLANG_VERSION clang-$CLANG_VERSION
    for tool in "${tools[@]}"; do
        link_command "$tool-$CLANG_VERSION" "$toolchains/clang-tools/bin/$tool"
    done
}

# With libFuzzer.
install_clang() {
    if command -v clang-$CLANG_VERSION >/dev/null &&
        compgen -G "$(clang-$CLANG_VERSION -print-resource-dir)/lib/*/libclang_rt.fuzzer*" >/dev/null; then
        return
    fi
    if has_apt_package libclang-rt-$CLANG_VERSION-dev; then
        install_apt_packages clang-$CLANG_VERSION libclang-rt-$CLANG_VERSION-dev
        return
    fi
    install_conda_packages "$toolchains/clang" clang-$CLANG_VERSION compiler-rt=$CLANG_VERSION
    wrap_compiler clang-$CLANG_VERSION "$toolchains/clang/bin/clang-$CLANG_VERSION"
}

# Provides the command python$PYTHON_VERSION, able to make a virtual environment.
install_python() {
    python$PYTHON_VERSION -c 'import ensurepip' 2>/dev/null && return
    if has_apt_package python$PYTHON_VERSION-venv; then
        install_apt_packages python$PYTHON_VERSION-venv
        link_command python$PYTHON_VERSION /usr/bin/python$PYTHON_VERSION
        return
    fi
    install_conda_packages "$toolchains/python" python=$PYTHON_VERSION
    link_command python$PYTHON_VERSION "$toolchains/python/bin/python$PYTHON_VERSION"
}

install_java() {
    # Maven prefers JAVA_HOME to PATH.
    has_version $JAVA_VERSION java --version && has_version $JAVA_VERSION javac --version &&
        has_version $JAVA_VERSION "${JAVA_HOME:+$JAVA_HOME/bin/}javac" --version && return
    local home
    if has_apt_package openjdk-$JAVA_VERSION-jdk-headless; then
        install_apt_packages openjdk-$JAVA_VERSION-jdk-headless
        home=/usr/lib/jvm/java-$JAVA_VERSION-openjdk-$(dpkg --print-architecture)
    else
        install_conda_packages "$toolchains/openjdk" openjdk=$JAVA_VERSION
        home=$toolchains/openjdk/lib/jvm
        # Trust the system's certificate authorities, as Debian's JDK does.
        install_apt_packages ca-certificates-java default-jre-headless
        ln -sf /etc/ssl/certs/java/cacerts "$home/lib/security/cacerts"
    fi
    mkdir -p "$toolchains"
    ln -sfn "$home" "$toolchains/jdk"
    export JAVA_HOME=$toolchains/jdk
    hash -r
}

# Any older Maven fetches the release from Maven Central, with the user's mirror settings.
install_maven() {
    has_version "${MAVEN_VERSION%.*}" mvn --batch-mode --version && return
    install_apt_packages maven:mvn
    has_version "${MAVEN_VERSION%.*}" mvn --batch-mode --version && return
    echo "setup: installing Maven $MAVEN_VERSION into $toolchains"
    mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy \
        -Dartifact=org.apache.maven:apache-maven:$MAVEN_VERSION:tar.gz:bin -DoutputDirectory="$toolchains/downloads"
    tar -xzf "$toolchains/downloads/apache-maven-$MAVEN_VERSION-bin.tar.gz" -C "$toolchains"
    link_command mvn "$toolchains/apache-maven-$MAVEN_VERSION/bin/mvn"
}

install_go() {
    has_version "${GO_VERSION%.*}" env GOTOOLCHAIN=local go version && return
    local root package=golang-${GO_VERSION%.*}-go
    if has_apt_package "$package"; then
        install_apt_packages "$package"
        root=/usr/lib/go-${GO_VERSION%.*}
    else
        # From 1.21 on, the go command fetches the release that GOTOOLCHAIN names into its module cache.
        install_conda_packages "$toolchains/go" 'go-nocgo>=1.21'
        root=$(GOTOOLCHAIN=go$GO_VERSION "$toolchains/go/bin/go" env GOROOT)
    fi
    link_command gofmt "$root/bin/gofmt"
    link_command go "$root/bin/go"
}
