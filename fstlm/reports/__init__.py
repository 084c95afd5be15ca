"""What fstlm tells a person: `info`, `explain`, the attention picture and a run's page."""
