"""Whatever goes wrong inside a format's library leaves the readers as `Refused`."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from clinic.readers.cells import BadValue
from clinic.readers.contents import Identity, Refused

log = logging.getLogger(__name__)


@contextmanager
def errors_about(who: Identity, what: str) -> Iterator[None]:
    """`named_errors` for a file whose patient is known, so that the refusal can show on their record."""
    try:
        with named_errors(what):
            yield
    except Refused as why:
        why.identity = who
        raise


@contextmanager
def named_errors(what: str = "file") -> Iterator[None]:
    """Turns any error inside the block into `Refused`, with a message about this kind of file."""
    try:
        # Libraries warn of each oddity, quoting values that may name a patient.
        with warnings.catch_warnings(action="ignore"):
            yield
    except Refused:
        raise
    except BadValue as why:
        raise Refused(f"The {what} cannot be used: {why}.") from None
    except ImportError:
        raise
    except Exception as error:
        log.debug("A %s could not be parsed: %s", what, type(error).__name__)
        raise Refused(f"The {what} is damaged or cut short. Export or copy it again.") from error
