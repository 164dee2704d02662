"""Background work: job rows, leases, the Celery task and periodic work."""
