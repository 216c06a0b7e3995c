"""A self-signed certificate for 127.0.0.1."""

import subprocess


def make_certificate(folder):
    """Returns (certificate file, key file). The certificate is its own authority."""
    certificate, key = str(folder / "tls.crt"), str(folder / "tls.key")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    command = [*request.split(), *names.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
