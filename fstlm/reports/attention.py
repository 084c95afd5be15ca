"""Where a model looked as it wrote an answer."""

import logging

import numpy as np

from fstlm.errors import InputError
from fstlm.files import PathLike
from fstlm.pictures.attention import draw_attention
from fstlm.pipeline.decoder import Decoder, Source
from fstlm.scorers.protocol import AttentionModel
from fstlm.search.prefix_cache import open_session

log = logging.getLogger(__name__)


def draw_decoding(decoder: Decoder, source: PathLike | Source, path: PathLike) -> None:
    """Decode one source, and draw the attention behind each unit of the answer."""
    scorer, ((given, found),) = decoder.proposer, decoder.search([source])
    if not isinstance(scorer, AttentionModel):
        raise InputError("the model has no attention to draw")
    if not found:
        log.warning("no attention is drawn, since the first source has no answer")
        return
    units, rows = found[0].units, []
    with open_session(scorer) as session:
        prefix = session.roots([()], [given.content])
        for unit in units:
            rows.append(scorer.attention(session.states(prefix))[0])
            prefix, _ = session.extend(prefix, np.array([unit]))
    names = [scorer.encoding.units[unit] for unit in units]
    draw_attention(np.array(rows), scorer.places(given.content), names, path)
