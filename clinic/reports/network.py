"""Talking to a DICOM archive."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from pydicom import Dataset
from pydicom.uid import EncapsulatedPDFStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE
from pynetdicom.association import Association

from clinic.reports.models import Archive

TIMEOUT_S = 15


class Undelivered(Exception):
    """The message is shown to people."""

    def __init__(self, message: str, *, permanent: bool = False) -> None:
        super().__init__(message)
        self.permanent = permanent


def tls_context(authority: str, client_certificate: str) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authority or None)
    if client_certificate:
        context.load_cert_chain(client_certificate, password="")  # never prompt for one
    return context


@contextmanager
def association(archive: Archive) -> Iterator[Association]:
    entity = AE(archive.own_ae_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = TIMEOUT_S
    entity.add_requested_context(EncapsulatedPDFStorage, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    silent = "The archive did not answer" + (", or its certificate is not trusted." if archive.tls else ".")
    try:
        tls = (
            (tls_context(archive.authority, archive.client_certificate), archive.host)
            if archive.tls
            else None
        )
        link = entity.associate(archive.host, archive.port, ae_title=archive.ae_title, tls_args=tls)
    except (OSError, UnicodeError):
        raise Undelivered("The archive's host name or certificates could not be used.") from None
    if link.is_rejected:
        raise Undelivered("The archive refused Arcuate. An admin should check both AE titles.")
    if link.rejected_contexts:
        raise Undelivered("The archive does not accept PDF reports.", permanent=True)
    if not link.is_established:
        raise Undelivered(silent)
    try:
        yield link
    finally:
        link.release()


def store(archive: Archive, dataset: Dataset) -> None:
    with association(archive) as link:
        status = link.send_c_store(dataset).get("Status")
    if status is None:
        raise Undelivered("The archive did not confirm that it had stored the report.")
    if status != 0 and status >> 12 != 0xB:  # Bxxx: stored, with a warning
        full = status >> 8 == 0xA7
        raise Undelivered(f"The archive refused the report (status {status:04X}).", permanent=not full)
