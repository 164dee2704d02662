"""The whole patient: findings, attention and recall. `ml.assessment.patient.assess` is the way in."""
