"""Reading settings from the environment. A bad one stops the program with its name and its cure."""

import json
import os
import secrets
import stat
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import urlsplit

import environ
from filelock import FileLock

_OTHERS_ACCESS = stat.S_IRWXG | stat.S_IRWXO
DEMO = os.environ.get("ARCUATE_DEMO") == "1"


def refuse(name: str, cure: str) -> NoReturn:
    sys.exit(f"{name} {cure}")


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def unless_demo(name: str, default: str = "") -> str:
    """For settings that lead to the real clinic's data."""
    return default if DEMO else text(name, default)


def number(name: str, default: int, least: int = 1) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < least:
        refuse(name, f"must be a whole number, {least} or more; it is {value!r}.")
    return int(value)


def _keep_private(folder: Path) -> None:
    """Close a home that was made beforehand to the machine's other users."""
    status = folder.stat()
    if sys.platform == "win32" or not status.st_mode & _OTHERS_ACCESS:
        return
    if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:
        return folder.chmod(stat.S_IMODE(status.st_mode) & ~_OTHERS_ACCESS)
    # The folder is someone else's or shared, as a mounted volume may be, so what is in it is closed instead.
    os.umask(_OTHERS_ACCESS)
    for path in (*folder.glob("*.sqlite3*"), *folder.glob("files"), *folder.glob("backups")):
        with suppress(FileNotFoundError, PermissionError):
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OTHERS_ACCESS)


def home() -> Path:
    base = Path(text("ARCUATE_HOME", "~/.arcuate")).expanduser().resolve()
    folder = base / "demo" if DEMO else base
    try:
        base.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError(0, "Permission denied")
        _keep_private(folder)
    except OSError as error:
        refuse("ARCUATE_HOME", f"must be a folder that this user can write to ({folder}: {error.strerror}).")
    return folder


def secret_key(folder: Path) -> str:
    if key := unless_demo("ARCUATE_SECRET_KEY"):
        if len(key) < 40:
            refuse("ARCUATE_SECRET_KEY", "must have 40 random characters or more. Unset it to have one made.")
        return key
    path = folder / "secret_key"
    if not path.exists():
        with FileLock(folder / "secret_key.lock"):
            if not path.exists():
                with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
                    file.write(secrets.token_urlsafe(50))
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(file.name, path)
    return path.read_text()


def database(folder: Path) -> dict[str, Any]:
    url = unless_demo("DATABASE_URL")
    if url and not url.startswith(("postgres://", "postgresql://", "sqlite://")):
        refuse("DATABASE_URL", "must look like postgres://USER:PASSWORD@HOST/NAME. Unset it to use SQLite.")
    try:
        config = environ.Env.db_url_config(url) if url else {}
    except ValueError:
        refuse("DATABASE_URL", "cannot be read. Check its port, and percent-encode signs in its password.")
    if url.startswith("postgres"):
        options = {"connect_timeout": 5, **config.get("OPTIONS", {})}
    else:
        config = {"ENGINE": "clinic.sqlite", "NAME": config.get("NAME") or str(folder / "arcuate.sqlite3")}
        # A transaction that takes the write lock at its start waits its turn and never fails halfway.
        options = {
            "transaction_mode": "IMMEDIATE",
            "timeout": 60,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
        }
    return {**config, "OPTIONS": options, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}


def broker(folder: Path) -> str:
    url = unless_demo("REDIS_URL")
    if url and not url.startswith(("redis://", "rediss://")):
        refuse("REDIS_URL", "must look like redis://HOST:6379/0. Unset it to use SQLite.")
    return url or f"sqla+sqlite:///{folder / 'broker.sqlite3'}"


def public_url() -> str:
    url = text("ARCUATE_URL").rstrip("/")
    parts = urlsplit(url)
    if url and (parts.scheme != "https" or not parts.hostname or parts.path or "*" in url):
        refuse("ARCUATE_URL", "must be the TLS proxy's address, such as https://arcuate.example.org.")
    return url


def storage() -> dict[str, Any]:
    try:
        options = json.loads(unless_demo("ARCUATE_STORAGE_OPTIONS", "{}"))
    except ValueError:
        refuse("ARCUATE_STORAGE_OPTIONS", 'must be a JSON object, such as {"location": "/mnt/arcuate"}.')
    return {
        "BACKEND": unless_demo("ARCUATE_STORAGE", "clinic.records.storage.DurableStorage"),
        "OPTIONS": options,
    }
