"""What is shipped runs its main job outside the checkout."""

import os
import re
import subprocess
import textwrap

import pytest

from support import ROOT, wait_equal, wait_for

# Under `make test`, a make of our own must not inherit the sanitizer build or the job server.
PLAIN_ENV = {
    name: value
    for name, value in os.environ.items()
    if name not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "SANITIZE")
}


def run(*command, cwd=ROOT, **env):
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=PLAIN_ENV | env, capture_output=True, text=True)
    assert done.returncode == 0, f"{words}:\n{done.stdout[-2000:]}{done.stderr[-4000:]}"
    return done.stdout + done.stderr


def do_the_main_job(rig, binary, monkeypatch):
    monkeypatch.chdir(rig.folder)
    sidecar = rig.sidecar(start=False, ack_deadline="1s")
    sidecar.binary = binary
    app = sidecar.start().app(answers_cancelled=True)
    for key, body in [("a", "hangs"), ("b", "flows")]:
        sidecar.run("send", "--queue", "0", "--key", key, body)
    hung = app.delivery("hangs")
    app.expect("cancel")
    app.retry(hung)
    app.serve()
    wait_equal(app.acked_bodies, ["flows"])
    wait_for(lambda: "deadline" in sidecar.run("poison", "list").stdout, "the case to be listed")


def test_the_debian_package(make_rig, tmp_path, monkeypatch):
    # It packs the build as it is: other tests are running that binary.
    run("make", "--assume-old=all", "deb", DEB_DIR=str(tmp_path))
    (package,) = tmp_path.glob("*.deb")
    assert "librdkafka1" in run("dpkg-deb", "--field", package, "Depends")
    root = tmp_path / "root"
    run("dpkg-deb", "--extract", package, root)
    usr = root / "usr"
    binary = usr / "bin/mq-sidecar"

    dynamic_section = run("readelf", "--dynamic", binary)
    assert not re.search("RPATH|RUNPATH|libgcc|libasan|libubsan", dynamic_section), dynamic_section
    do_the_main_job(make_rig(), binary, monkeypatch)
    run(binary, "check", "-c", root / "etc/mq-sidecar/sidecar.conf")
    assert "ExecStart=/usr/bin/mq-sidecar run" in (
        (usr / "lib/systemd/system/mq-sidecar.service").read_text()
    )
    assert ".TH" in run("zcat", usr / "share/man/man1/mq-sidecar.1.gz")
    completion = usr / "share/bash-completion/completions/mq-sidecar"
    assert "mq-sidecar" in run("bash", "-c", '. "$0"; complete -p mq-sidecar', completion)

    search = {"PKG_CONFIG_PATH": str(usr / "lib/pkgconfig")}
    flags = run(
        "pkg-config",
        f"--define-variable=prefix={usr}",
        "--cflags",
        "--libs",
        "mq-sidecar",
        **search,
    )
    run("cc", ROOT / "proto/c/examples/orders.c", *flags.split(), "-o", tmp_path / "orders")
    other = make_rig().sidecar()
    other.run("send", "--key", "7", "paid")
    env = PLAIN_ENV | {"MQ_SIDECAR_SOCKET": str(other.socket)}
    with subprocess.Popen([tmp_path / "orders"], env=env, stdout=subprocess.PIPE) as example:
        try:
            assert example.stdout.readline() == b"7: paid\n"
        finally:
            example.terminate()


@pytest.mark.parametrize("standard", ["c99", "c11", "c23", "c++11", "c++20"])
def test_the_client_header_compiles_as(standard):
    compiler, language = ("c++", "c++") if "++" in standard else ("cc", "c")
    options = [f"-std={standard}", "-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
    run(compiler, *options, "-fsyntax-only", "-x", language, "proto/c/mq_sidecar.h")


def test_make_names_a_compiler_that_is_too_old(tmp_path):
    old_compiler = "cc -U__clang_major__ -U__GNUC__ -D__GNUC__=12"
    argv = ["make", f"BUILD={tmp_path}", f"CC={old_compiler}"]
    result = subprocess.run(argv, cwd=ROOT, env=PLAIN_ENV, capture_output=True, text=True)
    assert result.returncode != 0
    assert f"needs GCC 16 or clang 22, but CC={old_compiler}" in result.stderr
    assert not list(tmp_path.rglob("*.o"))


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_an_install_from_a_clone(make_rig, tmp_path, monkeypatch):
    clone, prefix = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", ROOT.as_uri(), clone)
    run("make", f"-j{os.cpu_count()}", "install", f"PREFIX={prefix}", cwd=clone)
    run("rm", "-rf", clone)
    do_the_main_job(make_rig(), prefix / "bin/mq-sidecar", monkeypatch)


def test_the_config_files_for_containers_are_valid(make_rig, tmp_path):
    manifest = (ROOT / "conf/kubernetes/order-service.yaml").read_text()
    pod = textwrap.dedent(re.search(r"sidecar.conf: \|\n(.*?)^---", manifest, re.S | re.M)[1])
    (tmp_path / "password").write_text("secret\n")
    compose = (ROOT / "conf/compose/config/sidecar.conf").read_text()
    sidecar = make_rig().sidecar(start=False)
    sidecar.env |= {"MQ_USERNAME": "orders", "MQ_KIND": "memory", "MQ_ADDRESS": "127.0.0.1:9876"}
    for text in (pod.replace("/run/secrets/mq", str(tmp_path)), compose):
        sidecar.config.write_text(text)
        assert "is valid" in sidecar.run("check").stdout
