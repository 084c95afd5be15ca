"""The top-level jobs (rescore, decode, score, compose), with their inputs, checks and reports."""
