"""The jobs (rescore, decode, score, compose) and the run that they share."""
