"""What will become of an eye: the forecast, the outlook and the sight at stake."""
