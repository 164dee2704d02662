"""The stored assessment of each patient, and the protocol that the clinic sets for it."""
