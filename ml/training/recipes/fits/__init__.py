"""How each model of the catalogue is fitted, by its recipe and when a clinic trains on its own eyes."""

from pkgutil import resolve_name

from ml.training.examples import Fit

# By dotted path, so that only a process that trains imports torch, and only the fit that it needs.
FITS = {
    "rnfl-progression": "ml.training.recipes.fits.rnfl_progression:fit",
    "field-progression": "ml.training.recipes.fits.field_classifiers:fit",
    "disc-photo": "ml.training.recipes.fits.disc_photo:fit",
    "oct-sectors": "ml.training.recipes.fits.oct_sectors:fit",
    "oct-maps": "ml.training.recipes.fits.oct_maps:fit",
    "bmo-disc": "ml.training.recipes.fits.bmo_disc:fit",
}


def fit_of(model_name: str) -> Fit:
    return resolve_name(FITS[model_name])
