"""A private CA for one test."""

import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(*[False] * 5, True, *[False] * 3)


class Authority:
    def __init__(self, folder, name="ca"):
        self._folder, self._name = folder, name
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.file = folder / f"{name}.crt"
        is_ca = x509.BasicConstraints(True, None)
        self.file.write_bytes(self._sign(name, self._key, is_ca, _SIGNS_CERTIFICATES))

    def issue(self, stem, host="127.0.0.1", password=None):
        """Writes a certificate and its key, and returns their paths."""
        key = ec.generate_private_key(ec.SECP256R1())
        is_name = host[0].isalpha()
        name = x509.DNSName(host) if is_name else x509.IPAddress(ipaddress.ip_address(host))
        lock = serialization.NoEncryption()
        if password:
            lock = serialization.BestAvailableEncryption(password)
        cert_file, key_file = self._folder / f"{stem}.crt", self._folder / f"{stem}.key"
        cert_file.write_bytes(self._sign(stem, key, x509.SubjectAlternativeName([name])))
        key_file.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, lock))
        return cert_file, key_file

    def client(self, pair=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.file)
        if pair:
            context.load_cert_chain(*pair)
        return context

    def _sign(self, subject, key, *extensions):
        """With all that the strict checks of Python 3.13 and later ask for."""

        def named(name):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])

        now, day = datetime.now(UTC), timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(
            named(self._name), named(subject), key.public_key(), serial, now - day, now + day
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)


def server_context(pair, clients=None):
    """`clients` is the authority whose certificate each client must show."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    if clients:
        context.load_verify_locations(clients.file)
        context.verify_mode = ssl.CERT_REQUIRED
    return context
