"""A DICOM storage service for known senders. It answers success only once the file is safe on disk."""

import logging
import socket
from ipaddress import ip_address
from typing import Any

from django.db import connection
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt

from clinic.intake import batches
from clinic.intake.models import Receiver, Sender
from clinic.readers.dicom_pixels import TRANSFER_SYNTAXES

log = logging.getLogger(__name__)

VERIFICATION = "1.2.840.10008.1.1"
SUCCESS, OUT_OF_RESOURCES = 0x0000, 0xA700
CALLER_NOT_RECOGNISED = (0x01, 0x01, 0x03)  # permanent, from the service user; PS3.8 table 9-21
_config.LOG_HANDLER_LEVEL = "none"  # its own log would quote what it receives


def _without_delay(event: Any) -> None:
    """TCP otherwise holds each small message, or its acknowledgement, back for 40 ms."""
    link = event.assoc.dul.socket.socket
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if hasattr(socket, "TCP_QUICKACK"):  # Linux, which clears it again by itself
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)


class Service:
    def __init__(self, receiver: Receiver) -> None:
        """Starts listening, or raises `OSError`."""
        self.receiver_id = receiver.pk
        self.entity = AE(receiver.ae_title)
        self.entity.require_called_aet = True
        self.entity.maximum_pdu_size = 1 << 20
        self.entity.add_supported_context(VERIFICATION)
        for context in AllStoragePresentationContexts:
            self.entity.add_supported_context(str(context.abstract_syntax), TRANSFER_SYNTAXES)
        handlers: list[Any] = [
            (evt.EVT_PDU_RECV, _without_delay),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_RELEASED, self._end),
            (evt.EVT_ABORTED, self._end),
        ]
        server: Any = self.entity.start_server(
            (receiver.address, receiver.port), block=False, evt_handlers=handlers
        )
        self.port = server.server_address[1]

    def stop(self) -> None:
        self.entity.shutdown()

    def _admit(self, event: Any) -> None:
        """pynetdicom carries on after an error here, so any failure must end in the rejection."""
        peer, known = event.assoc.requestor, False
        try:
            title = peer.primitive.calling_ae_title.strip()
            senders = Sender.objects.filter(receiver=self.receiver_id, ae_title=title)
            known = any(ip_address(sender.address) == ip_address(peer.address) for sender in senders)
        finally:
            event.assoc.batch = None
            if not known:
                log.warning("Turned away an unknown DICOM sender at %s", peer.address)
                event.assoc.acse.send_reject(*CALLER_NOT_RECOGNISED)
                event.assoc.kill()
            connection.close()

    def _store(self, event: Any) -> int:
        link = event.assoc
        try:
            link.batch = link.batch or batches.start(None, "receiver")
            name = f"{link.requestor.ae_title.strip()}/{event.request.AffectedSOPInstanceUID}.dcm"
            return (
                SUCCESS
                if batches.add(link.batch, name, event.encoded_dataset()).original
                else OUT_OF_RESOURCES
            )
        except Exception:
            log.exception("A received DICOM object could not be stored")
            connection.close()
            return OUT_OF_RESOURCES

    def _end(self, event: Any) -> None:
        if batch := getattr(event.assoc, "batch", None):
            batches.close(batch)
        connection.close()
