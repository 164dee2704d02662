"""Bringing the database to this release: a backup first, then the migrations."""

import sys

from django.db.backends.signals import connection_created


def prepare() -> None:
    """Upgrade the database if it is behind. Workers then redo any result whose method changed."""
    # The command line imports this module before Django's models can be loaded.
    from clinic.accounts import audit
    from clinic.operations import backups, schema

    with schema.alone():
        loader = schema.migrations()
        schema.refuse_newer(set(loader.applied_migrations), "The database")
        if set(loader.graph.nodes) <= set(loader.applied_migrations):
            return audit.seal()
        if schema.in_use():
            print(f"Upgrading, after a backup to {backups.make('upgrade')}", file=sys.stderr)
        schema.migrate()


def _prepare_once(**_: object) -> None:
    if connection_created.disconnect(_prepare_once):
        prepare()


def on_first_use() -> None:
    """Prepare the database when it is first opened, so that a command that needs none pays nothing."""
    connection_created.connect(_prepare_once)
