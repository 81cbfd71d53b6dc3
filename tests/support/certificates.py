"""Certificates for the tests of TLS."""

import subprocess

REQUEST = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


def make_certificate(folder, name, issuer=None, address="127.0.0.1"):
    """Writes NAME.crt, NAME.key, and both in NAME.pem. Returns the paths of the first two.

    issuer names an earlier one to sign it. address is what it is valid for; None means nothing.
    """
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [*REQUEST.split(), "-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
    if issuer:
        command += ["-CA", folder / f"{issuer}.crt", "-CAkey", folder / f"{issuer}.key"]
    if address:
        command += ["-addext", f"subjectAltName=IP:{address}"]
    subprocess.run(command, check=True, capture_output=True)
    (folder / f"{name}.pem").write_text(key.read_text() + certificate.read_text())
    return certificate, key
