"""The certificate of `serve --https`, and the machine's names and addresses that go into it."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address, ip_address
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from speech.paths import atomic_path, home

LIFETIME = timedelta(days=397)  # iOS refuses a certificate of over 825 days, whoever signs it
RENEWAL = timedelta(days=30)  # before its end
AUTHORITY_PATH = "/antiphon.crt"  # where the server offers the authority
# Interfaces of containers, virtual machines and VPNs, which a phone in the same room seldom reaches.
_VIRTUAL = re.compile(
    r"docker|br-|bridge|veth|virbr|vbox|virtualbox|vmnet|vmware|u?tun|tap|wg|tailscale", re.I
)


@dataclass(frozen=True)
class Certificate:
    server: Path  # the key and the chain
    authority: Path  # what a device installs to trust it


def network_addresses() -> list[str]:
    """The IPv4 addresses that other machines may reach, the likeliest first. It sends no packet."""
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        (bool(_VIRTUAL.match(name)), IPv4Address(each.address))
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if name in up and each.family == socket.AF_INET
    ]
    found.sort(key=lambda pair: (pair[0], pair[1].is_link_local, not pair[1].is_private))
    return [str(address) for _, address in found if not address.is_loopback]


def machine_names() -> list[str]:
    name = socket.gethostname().lower()  # `getfqdn` would ask a name server
    own = [name, f"{name.partition('.')[0]}.local"] if name.isascii() and name else []
    return ["localhost", "127.0.0.1", "::1", *own, *network_addresses()]


def certificate_for(names: Sequence[str]) -> Certificate:
    """The kept one, unless it lacks one of these names and addresses, or is near its end."""
    kept = Certificate(home() / "https" / "server.pem", home() / "https" / "authority.crt")
    wanted = list(dict.fromkeys(map(_general_name, names)))
    if not _serves(kept, wanted):
        key, server, authority = _issue(wanted)
        public = authority.public_bytes(Encoding.PEM)
        secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        _write(kept.authority, public, 0o644)
        _write(kept.server, secret + server.public_bytes(Encoding.PEM) + public, 0o600)
    return kept


def _general_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(name))
    except ValueError:
        return x509.DNSName(name.encode("idna").decode())


def _serves(kept: Certificate, wanted: list[x509.GeneralName]) -> bool:
    with suppress(OSError, ValueError, x509.ExtensionNotFound):
        server, authority = x509.load_pem_x509_certificates(kept.server.read_bytes())
        names = server.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return (
            set(wanted) <= set(names)
            and server.not_valid_before_utc < datetime.now(UTC) < server.not_valid_after_utc - RENEWAL
            and authority == x509.load_pem_x509_certificate(kept.authority.read_bytes())
        )
    return False


def _issue(
    names: list[x509.GeneralName],
) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate, x509.Certificate]:
    """iOS can be told to trust only an authority. Its key is never stored, so it signs nothing else."""
    key, signer = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    now = datetime.now(UTC)
    start = now - timedelta(days=1)  # a phone's clock may be behind
    issuer = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Antiphon {now:%Y-%m-%d %H:%M:%S}")])

    def signed(
        subject: x509.Name, owner: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> x509.Certificate:
        is_authority = owner is signer
        usage = x509.KeyUsage(not is_authority, False, False, False, False, is_authority, False, False, False)
        builder = (
            x509.CertificateBuilder(
                issuer, subject, owner.public_key(), x509.random_serial_number(), start, start + LIFETIME
            )
            .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
            .add_extension(usage, critical=True)  # to sign certificates, or else handshakes
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(owner.public_key()), critical=False)
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(signer, hashes.SHA256())

    server = signed(
        x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Antiphon")]),
        key,
        x509.SubjectAlternativeName(names),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    )
    return key, server, signed(issuer, signer)


def _write(path: Path, content: bytes, mode: int) -> None:
    with atomic_path(path) as draft:
        draft.touch(mode)
        draft.write_bytes(content)
