"""The models that the registry trains, validates and runs."""

from ml.models.bmo_disc import BmoDisc
from ml.models.contract import Model
from ml.models.disc_photo import DiscPhoto
from ml.models.field_classifiers import FieldClassifiers
from ml.models.oct_maps import OctMaps
from ml.models.oct_sectors import OctSectors
from ml.models.rnfl_progression import RnflProgression

MODELS: dict[str, Model] = {
    model.name: model
    for model in (RnflProgression(), FieldClassifiers(), DiscPhoto(), OctSectors(), OctMaps(), BmoDisc())
}
