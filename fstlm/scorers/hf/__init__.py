"""Pretrained models of the Hugging Face Transformers library, as Scorers."""
