"""The file formats of back-off n-gram language models."""
