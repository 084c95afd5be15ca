"""The normalisation tables, installed as `fstlm.grammars`."""
