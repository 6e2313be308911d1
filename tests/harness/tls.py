"""A private CA, which is also the certificate of a server on 127.0.0.1."""

import datetime
import ssl
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa


class PrivateCa:
    """`key` is in PEM, `ca_file` is for clients, and `tls` is for servers."""

    def __init__(self, folder):
        key = rsa.generate_private_key(65537, 2048)
        self.key = key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
        self.ca_file = folder / "ca.pem"
        self.ca_file.write_bytes(_certificate(key).public_bytes(pem.Encoding.PEM))
        (folder / "key.pem").write_bytes(self.key)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.ca_file, folder / "key.pem")


def _certificate(key):
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Made-up CA")])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    host = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    return builder.add_extension(host, critical=False).sign(key, hashes.SHA256())
