"""The attention plot of a decoded sentence or recording."""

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
    """Decode one source, and plot the primary model's attention for each unit of the best output.

    The attention is computed by reading that output again, one unit at a time.
    """
    scorer = decoder.primary_scorer
    ((checked_source, nbest),) = decoder.search([source])
    if not isinstance(scorer, AttentionModel):
        raise InputError("the model has no attention to draw")
    if not nbest:
        log.warning("no attention is drawn, since the first source has no output")
        return
    content = checked_source.content
    units = nbest[0].units
    attention_rows = []
    with open_session(scorer) as session:
        prefix = session.roots([()], [content])
        for unit in units:
            attention_rows.append(scorer.attention(session.states(prefix))[0])
            prefix, _ = session.extend(prefix, np.array([unit]))
    unit_names = [scorer.encoding.units[unit] for unit in units]
    draw_attention(np.array(attention_rows), scorer.frame_labels(content), unit_names, path)
