"""Reports for people: `fstlm info`, `fstlm explain`, attention plots and the HTML page."""
