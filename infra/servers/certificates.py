"""A certificate authority for one deployment, the certificate that all its nodes present, and one for clients."""

import base64
import json
import tempfile
from pathlib import Path

from . import cache, templates, tools

# A key store must have a password. The folder's permissions are what guards the key.
KEYSTORE_PASSWORD = "brackish"
FOLDER = "services-tls"
KEYSTORE_FROM_NODE = f"../{FOLDER}/server.p12"
TRUSTSTORE = "trusted.p12"
# Kafka takes the tokens that this RSA key has signed.
ISSUER_KEY, ISSUER_KEY_ID = "issuer.key", "brackish-test"

NEW_KEY = "-config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
STEPS = [
    f"req -x509 {NEW_KEY} -extensions authority -subj /CN=brackish-test-ca -days 3650 -keyout ca.key -out ca.pem",
    f"req -new {NEW_KEY} -subj /CN=localhost -keyout server.key -out server.csr",
    "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 2 -days 3650"
    " -extfile openssl.cnf -extensions server -out server.pem",
    f"req -new {NEW_KEY} -subj /CN=brackish -keyout client.key -out client.csr",
    "x509 -req -in client.csr -CA ca.pem -CAkey ca.key -set_serial 3 -days 3650"
    " -extfile openssl.cnf -extensions client -out client.pem",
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
            for spent in ["ca.key", "server.csr", "client.csr", "openssl.cnf"]:
                (made / spent).unlink()
            made.rename(folder)
    return folder / "ca.pem"


def client(deployment: Path) -> tuple[str, str]:
    """The files of the clients' certificate and of its key."""
    folder = authority(deployment).parent
    return str(folder / "client.pem"), str(folder / "client.key")


def issuer_key_set(deployment: Path) -> Path:
    """The public half of `ISSUER_KEY`, as a JSON Web Key Set. Both are made on first use."""
    with cache.locked(authority(deployment).parent) as folder:
        key_set, modulus_file = folder / "issuer.json", folder / "modulus"
        if not key_set.exists():
            openssl = tools.program("openssl", "openssl")
            tools.run([openssl, "genrsa", "-out", ISSUER_KEY, "2048"], folder)
            tools.run([openssl, "rsa", "-in", ISSUER_KEY, "-noout", "-modulus", "-out", modulus_file.name], folder)
            modulus = base64.urlsafe_b64encode(bytes.fromhex(modulus_file.read_text().removeprefix("Modulus=")))
            modulus_file.unlink()
            key = {"kty": "RSA", "alg": "RS256", "kid": ISSUER_KEY_ID, "n": modulus.decode().rstrip("="), "e": "AQAB"}
            key_set.write_text(json.dumps({"keys": [key]}))
    return key_set


def write_truststore(ca_file: str, folder: Path) -> None:
    """Java trusts only the entries that its own tool has marked."""
    if not (folder / TRUSTSTORE).exists():
        keytool = str(Path(tools.java()).with_name("keytool"))
        store = ["-keystore", TRUSTSTORE, "-storetype", "PKCS12", "-storepass", KEYSTORE_PASSWORD]
        tools.run([keytool, "-importcert", "-noprompt", "-file", ca_file, *store], folder)
