"""Fields and OCT together: is this eye changing?"""
