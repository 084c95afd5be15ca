"""`fstlm demo`: a sample of ASR lattices that ships with the package, and a run on it."""
