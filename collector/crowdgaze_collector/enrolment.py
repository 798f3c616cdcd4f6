"""Invites, and a device's use of one."""

import re
import secrets
import socket
import ssl
import time
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from crowdgaze.config.schema import SettingError
from crowdgaze.config.upload import NEEDS_HTTPS, UploadSettings, protects_token
from crowdgaze.errors import CrowdgazeError
from crowdgaze.protocol import Application, Enrolment, Invite, LogName, fingerprint
from crowdgaze.times import now_ms
from crowdgaze_collector import cameras
from crowdgaze_collector.cameras import Match
from crowdgaze_collector.setups import last_heartbeat
from crowdgaze_collector.store import DEVICE, Store, revoke, token_hash
from crowdgaze_collector.tables import AddressRow, CameraRow, ContactRow, InviteRow, Shard, TokenRow, read
from crowdgaze_collector.uploads import Refusal

_PEM = re.compile(f"{ssl.PEM_HEADER}.*?{ssl.PEM_FOOTER}", re.DOTALL)


def certificates_in(path: Path) -> str:
    """The chain alone: the file may hold the key too."""
    if not (found := _PEM.findall(path.read_text("ascii", "replace"))):
        raise CrowdgazeError(f"{path} holds no PEM certificate")
    return "".join(f"{certificate}\n" for certificate in found)


def fingerprint_of(chain: str) -> str:
    try:
        return fingerprint(ssl.PEM_cert_to_DER_cert(_PEM.findall(chain)[0])) if chain else ""
    except ValueError:
        raise CrowdgazeError("the certificate is not valid PEM") from None


def own_name(chain: str, host: str) -> str:
    """The name by which a device can reach this collector, and that its certificate is good for."""
    from cryptography import x509  # here, to spare the memory when there is no certificate

    try:
        extensions = x509.load_pem_x509_certificate(chain.encode()).extensions
        names = [str(n.value) for n in extensions.get_extension_for_class(x509.SubjectAlternativeName).value]
    except x509.ExtensionNotFound:
        names = []
    return host if host in names else next((name for name in names if "*" not in name), socket.getfqdn())


def note_address(store: Store, url: str, chain: str) -> None:
    store.shards[0].write({AddressRow: [AddressRow("", time.time_ns(), url, fingerprint_of(chain))]})


def make_invite(store: Store, site: str, device: str, hours: float, url: str | None, chain: str) -> Invite:
    noted = [row for _, row in store.find(AddressRow)]
    address = max(noted, key=lambda row: row.stamp, default=AddressRow("", 0, "", ""))
    if not (url := (url or address.url).strip().rstrip("/").removesuffix("/poses")):
        raise CrowdgazeError("the collector's address is not known: start it first, or give --url")
    try:
        UploadSettings(url=url, site=site)
        if not protects_token(urlsplit(url)):
            raise SettingError("url", NEEDS_HTTPS)
        if not re.fullmatch(r"[\w.:/%\[\]-]+", url, re.ASCII):
            raise SettingError("url", "must look like https://collector.example.org:8750")
    except SettingError as error:
        raise CrowdgazeError(f"{'--url' if error.key == 'url' else 'the name'} {error.problem}") from None
    if device:
        site = site or last_heartbeat(store.shard_of(device), device).site or ""
    pinned = (fingerprint_of(chain) or address.fingerprint) if url.startswith("https") else ""
    invite = Invite(url, secrets.token_urlsafe(16), pinned)
    row = InviteRow(token_hash(invite.secret), site, device, now_ms() + round(hours * 3_600_000))
    store.shard_for(row.hash).write({InviteRow: [row]})
    return invite


def enrol(store: Store, application: Application, log: LogName, chain: str) -> Enrolment:
    found = store.find(InviteRow, "hash = ?", token_hash(application.secret))
    if not found:
        raise Refusal(401, "this collector did not make that invite")
    shard, invite = found[0]
    if invite.revoked or invite.until_ms <= now_ms():
        raise _spent("been used" if invite.revoked else "expired")
    device = invite.device or _free_id(store, application.device, log)
    if not _is_only_claim(shard, invite):
        raise _spent("been used")
    revoke(shard, invite, device=device)
    for holder, token in store.find(TokenRow, "role = ? AND name = ? AND revoked = 0", DEVICE, device):
        revoke(holder, token)
    secret = store.add_tokens(DEVICE, [device])[device]
    store.shard_of(device).write({CameraRow: [CameraRow(device, now_ms(), log.place, log.first_run)]})
    return Enrolment(device, secret, invite.site, chain)


def _spent(fate: str) -> Refusal:
    return Refusal(410, f"the invite has {fate}: make another with `crowdgaze-collector invite`")


def _is_only_claim(shard: Shard, invite: InviteRow) -> bool:
    """ClickHouse has no transactions. Of collectors that each write and then read, at most one is alone."""
    prefix = f"{invite.hash}/"
    shard.write({InviteRow: [InviteRow(prefix + secrets.token_hex(8), "", "", invite.until_ms, revoked=1)]})
    return len(read(shard, InviteRow, "hash > ? AND hash < ?", prefix, f"{prefix}g")) == 1


def _free_id(store: Store, wanted: str, log: LogName) -> str:
    """A machine's second camera gets an id of its own. No invite takes over a site that it does not name."""
    for number in count(1):
        device = wanted if number == 1 else f"{wanted[:58]}-{number}"
        if not (tokens := store.find(TokenRow, "role = ? AND name = ?", DEVICE, device)):
            break
        shard = tokens[0][0]
        found, _ = cameras.match(shard, device, log)
        if found is Match.OTHER:
            continue
        is_unused = found is Match.SAME_PLACE and not read(shard, ContactRow, "device = ?", device)
        if found is Match.SAME_LOG or is_unused or all(token.revoked for _, token in tokens):
            break
        raise Refusal(
            409, f"{device} is enrolled already: use `crowdgaze-collector invite --device {device}`"
        )
    return device
