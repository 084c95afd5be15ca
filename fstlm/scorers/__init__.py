"""The Scorer protocol, the models behind it, and how they are stored."""
