import socket
import ssl
from datetime import timedelta
from types import SimpleNamespace

import psutil
import pytest
from cryptography import x509

from speech.server import certificate
from speech.server.certificate import certificate_for, machine_names

NAMES = ["localhost", "desk.local", "192.168.1.20"]


def handshake(made, name):
    """Of a strict client that trusts the authority alone."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(made.server)
    asking = ssl.create_default_context(cafile=made.authority)
    asking.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = asking.wrap_bio(down, up, server_hostname=name)
    for side in (client, serving.wrap_bio(up, down, server_side=True)):
        with pytest.raises(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


def test_it_passes_a_strict_client_and_apples_rules_for_its_names_alone():
    made = certificate_for(NAMES)
    server = x509.load_pem_x509_certificate(made.server.read_bytes())
    for name in NAMES:
        handshake(made, name)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(made, "other.local")
    usage = server.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert x509.ExtendedKeyUsageOID.SERVER_AUTH in usage
    assert server.not_valid_after_utc - server.not_valid_before_utc <= timedelta(days=825)
    keys = [path for path in made.server.parent.iterdir() if "PRIVATE KEY" in path.read_text()]
    assert keys == [made.server] and made.server.stat().st_mode & 0o777 == 0o600


def test_it_is_kept_until_a_name_is_new_or_it_is_old_or_damaged(monkeypatch):
    files = certificate_for(NAMES)

    def renewed(names):
        before = files.server.read_bytes()
        return certificate_for(names).server.read_bytes() != before

    assert not renewed(NAMES) and not renewed(NAMES[:2])
    assert renewed([*NAMES, "10.0.0.7"])
    for path in (files.server, files.authority):
        path.write_text("damaged")
        assert renewed(NAMES)
    monkeypatch.setattr(certificate, "LIFETIME", timedelta(days=20))
    assert renewed(["soon.over"]) and renewed(["soon.over"])


def test_a_machine_that_moves_between_two_networks_keeps_its_second_authority():
    at_home, at_work = ["desk.local", "192.168.1.20"], ["desk.local", "10.0.0.7"]
    certificate_for(at_home)
    trusted = certificate_for(at_work).authority.read_bytes()
    for names in (at_home, at_work):
        handshake(made := certificate_for(names), names[1])
        assert made.authority.read_bytes() == trusted


def test_the_machines_names_come_without_a_packet_and_the_likeliest_address_first(monkeypatch):
    interfaces = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth1": "10.0.0.7", "wlan0": "192.168.1.20"}
    addresses = {name: [SimpleNamespace(family=socket.AF_INET, address=a)] for name, a in interfaces.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(
        psutil, "net_if_stats", lambda: {n: SimpleNamespace(isup=n != "eth1") for n in addresses}
    )
    only_the_name = SimpleNamespace(AF_INET=socket.AF_INET, gethostname=lambda: "Desk.lan")
    monkeypatch.setattr(certificate, "socket", only_the_name)
    assert machine_names()[3:] == ["desk.lan", "desk.local", "192.168.1.20", "172.17.0.1"]
