from django import forms

from clinic.review.models import HeatmapRating


class CropForm(forms.Form):
    """A square, in the picture's pixels."""

    left = forms.IntegerField()
    top = forms.IntegerField()
    side = forms.IntegerField()

    def box(self) -> tuple[int, int, int, int]:
        left, top, side = (self.cleaned_data[name] for name in ("left", "top", "side"))
        return left, top, left + side, top + side


class RatingForm(forms.Form):
    agreement = forms.ChoiceField(choices=HeatmapRating.Agreement)
    version = forms.CharField()
    digest = forms.CharField()
