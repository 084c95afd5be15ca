"""BLEU, WER and perplexity."""
