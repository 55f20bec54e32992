"""The certificate of `serve --https`, and the machine's names and addresses that go into it."""

import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path

import psutil
import trustme
from cryptography import x509

from speech.library.storage import storage_errors
from speech.paths import atomic_path, home

LIFETIME = timedelta(days=397)  # iOS refuses a certificate of over 825 days, whoever signs it
RENEWAL = timedelta(days=30)  # before its end
MAX_EARLIER_NAMES = 50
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
    """The kept one, unless it lacks one of these names and addresses, or is near its end.

    A new one keeps the earlier names, so that a machine which moves between networks needs no third.
    """
    kept = Certificate(home() / "https" / "server.pem", home() / "https" / "authority.crt")
    wanted = [name.encode("idna").decode() for name in names]
    covered, usable = _inspect(kept)
    if not (usable and set(wanted) <= set(covered)):
        _issue(kept, list(dict.fromkeys([*wanted, *covered[:MAX_EARLIER_NAMES]])))
    return kept


def _inspect(kept: Certificate) -> tuple[list[str], bool]:
    """Its names, and whether it is whole and far from its end."""
    names: list[str] = []
    with suppress(OSError, ValueError, x509.ExtensionNotFound):
        server, authority = x509.load_pem_x509_certificates(kept.server.read_bytes())
        extension = server.extensions.get_extension_for_class(x509.SubjectAlternativeName)
        names = [str(name.value) for name in extension.value]
        current = server.not_valid_before_utc < datetime.now(UTC) < server.not_valid_after_utc - RENEWAL
        return names, current and authority == x509.load_pem_x509_certificate(kept.authority.read_bytes())
    return names, False


def _issue(files: Certificate, names: list[str]) -> None:
    """iOS can be told to trust only an authority. Its key is never stored, so it signs nothing else."""
    now = datetime.now(UTC)
    start = now - timedelta(days=1)  # a phone's clock may be behind
    authority = trustme.CA(None, 0, "Antiphon", f"Antiphon {now:%Y-%m-%d %H:%M:%S}")
    server = authority.issue_cert(
        *names, common_name="Antiphon", not_before=start, not_after=start + LIFETIME
    )
    public = authority.cert_pem.bytes()
    _write(files.authority, public, 0o644)
    _write(files.server, server.private_key_and_cert_chain_pem.bytes() + public, 0o600)


def _write(path: Path, content: bytes, mode: int) -> None:
    with storage_errors("The certificate cannot be saved"), atomic_path(path) as draft:
        draft.touch(mode)
        draft.write_bytes(content)
