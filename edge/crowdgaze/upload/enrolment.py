"""Trades an invite for a token, once the collector has shown the certificate that the invite names."""

import ssl
from http import HTTPStatus
from typing import cast

import msgspec

from crowdgaze.config.upload import NEEDS_HTTPS, UploadSettings
from crowdgaze.errors import CrowdgazeError
from crowdgaze.protocol import LOG_HEADER, Application, Enrolment, Invite, LogName, fingerprint
from crowdgaze.upload.endpoint import Route, Untrusted, one_line, trusting


class _Refusal(msgspec.Struct):
    error: str


def apply(invite: Invite, settings: UploadSettings, device: str, log: LogName) -> Enrolment:
    """Its `certificates` are left out if the device's authorities vouch for them, so they may be renewed."""
    route = Route(msgspec.structs.replace(settings, url=f"{invite.collector}/enrol", token_file=None))
    if not route.is_private:
        raise CrowdgazeError(f"the invite's address {NEEDS_HTTPS}")
    tls, is_vouched_for = None, True
    if route.url.scheme == "https":
        tls = trusting(settings.ca_file)
        if invite.fingerprint:
            is_vouched_for = _accepts(route, tls)
            tls = trusting(certificate=_pinned_certificate(route, invite))
    body = msgspec.json.encode(Application(invite.secret, device))
    headers = {"Content-Type": "application/json", LOG_HEADER: log.as_header()}
    response, text = route.post(body, headers, tls, invite.secret)
    try:
        if response.status != HTTPStatus.CREATED:
            raise CrowdgazeError(one_line(msgspec.json.decode(text, type=_Refusal).error, invite.secret))
        enrolment = msgspec.json.decode(text, type=Enrolment)
    except msgspec.DecodeError:
        raise CrowdgazeError(
            f"{route.url.netloc} answered {response.status}, and not as a collector of this release does"
        ) from None
    if is_vouched_for:
        enrolment.certificates = ""
    elif not enrolment.certificates:  # a proxy ends HTTPS
        enrolment.certificates = ssl.DER_cert_to_PEM_cert(_pinned_certificate(route, invite))
    return enrolment


def _accepts(route: Route, tls: ssl.SSLContext) -> bool:
    try:
        with route.connection(tls):
            return True
    except Untrusted:
        return False


def _pinned_certificate(route: Route, invite: Invite) -> bytes:
    """Sends nothing."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    with route.connection(unchecked) as connection:
        certificate = cast(ssl.SSLSocket, connection.sock).getpeercert(binary_form=True) or b""
    if fingerprint(certificate) != invite.fingerprint:
        raise CrowdgazeError(
            f"the certificate of {route.url.netloc} is not the one that the invite names, so nothing was "
            "sent: something stands between, or the collector's has changed since"
        )
    return certificate
