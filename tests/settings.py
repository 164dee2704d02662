import atexit
import os
import shutil
import tempfile

os.environ["ARCUATE_HOME"] = tempfile.mkdtemp(prefix="arcuate-tests-")
atexit.register(shutil.rmtree, os.environ["ARCUATE_HOME"], ignore_errors=True)

from clinic.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Django's live server finds static files by their plain names, so none are collected.
STORAGES["staticfiles"] = {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"}  # noqa: F405
MIDDLEWARE.remove("clinic.operations.static_collection.middleware")  # noqa: F405
if "sqlite" in DATABASES["default"]["ENGINE"]:  # noqa: F405
    # A file, so that the live server's threads each have their own connection, as in real use.
    DATABASES["default"]["TEST"] = {"NAME": ARCUATE_HOME / "test.sqlite3"}  # noqa: F405
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"  # noqa: F405
