"""A certificate authority for one deployment, and the certificate that all its nodes present."""

import tempfile
from pathlib import Path

from . import templates, tools

# A key store must have a password. The folder's permissions are what guards the key.
KEYSTORE_PASSWORD = "brackish"
FOLDER = "services-tls"
KEYSTORE_FROM_NODE = f"../{FOLDER}/server.p12"

NEW_KEY = "-config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
STEPS = [
    f"req -x509 {NEW_KEY} -extensions authority -subj /CN=brackish-test-ca -days 3650 -keyout ca.key -out ca.pem",
    f"req -new {NEW_KEY} -subj /CN=localhost -keyout server.key -out server.csr",
    "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 2 -days 3650"
    " -extfile openssl.cnf -extensions server -out server.pem",
    f"pkcs12 -export -in server.pem -inkey server.key -passout pass:{KEYSTORE_PASSWORD} -out server.p12",
]


def authority(deployment: Path) -> Path:
    """The certificate that clients should trust, made on first use."""
    folder = deployment / FOLDER
    if not folder.exists():
        openssl = tools.program("openssl", "openssl")
        with tempfile.TemporaryDirectory(dir=deployment) as scratch:
            made = Path(scratch, FOLDER)
            made.mkdir(mode=0o700)
            templates.write("openssl.cnf", made)
            for step in STEPS:
                tools.run([openssl, *step.split()], made)
            for spent in ["ca.key", "server.csr", "openssl.cnf"]:
                (made / spent).unlink()
            made.rename(folder)
    return folder / "ca.pem"
