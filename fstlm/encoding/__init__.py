"""From words to units: normalisation, the encodings, and the mapping transducer."""
