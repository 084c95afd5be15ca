"""pyctcdecode's interface to fstlm's CTC search, so that a program changes only its import."""

from fstlm.ctc.alphabet import Alphabet
from fstlm.ctc.decoder import BeamSearchDecoderCTC, build_ctcdecoder
from fstlm.ctc.language_model import LanguageModel

__all__ = ["Alphabet", "BeamSearchDecoderCTC", "LanguageModel", "build_ctcdecoder"]
