"""Evaluation metrics: BLEU, WER and perplexity, and significance tests."""
