"""Conversion of words to subword units: normalisation, encodings and the mapping transducer.

A lattice's *word* is normalised into one or more *tokens*. Each token is then *spelled* as a
sequence of *units*, which are what a model predicts.
"""
