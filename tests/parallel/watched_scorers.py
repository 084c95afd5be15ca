"""Scorers to send to workers. Every worker imports this module, so it imports little itself."""

import os

import fstlm


class Watched(fstlm.Scorer):
    """A scorer that records the id of each process that unpickles it."""

    def __init__(self, encoding, folder):
        self.encoding = encoding
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / "loaded").open("a") as file:
            print(os.getpid(), file=file)

    def start(self):
        return 0

    def advance(self, states, units):
        return units

    def cost(self, states, units):
        return (states * 7 + units) % 11.0

    def loaders(self):
        return list(map(int, (self.folder / "loaded").read_text().split()))


class Failing(Watched):
    """A scorer that calls `fail` when a worker asks it for a cost."""

    def __init__(self, encoding, folder, fail):
        super().__init__(encoding, folder)
        self.fail = fail

    def cost(self, states, units):
        if (self.folder / "loaded").exists() and os.getpid() in self.loaders():
            self.fail()
        return super().cost(states, units)
