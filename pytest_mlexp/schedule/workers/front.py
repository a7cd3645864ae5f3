"""The executors, behind the interface of a pool."""

import math

from pytest_mlexp.schedule.messages import Placement, Take
from pytest_mlexp.schedule.workers.executors import BoardExecutor
from pytest_mlexp.schedule.workers.forks import ForkExecutor


class make_pool:
    def __init__(self, settings, link):
        self.send, self.hold = link.send, link.hold
        if settings.dask:
            from pytest_mlexp.schedule.workers.dask import DaskExecutor

            self._executor = DaskExecutor(self, settings.dask)
        elif settings.workers > 1:
            self._executor = ForkExecutor(self, settings.workers)
        else:
            self._executor = BoardExecutor(self)
        self.close = self._executor.close

    def ask(self, message: Take):
        turn = self._take(message.wait)
        if turn.batch and turn.batch.placement is Placement.HERE:
            self._portable.discard(turn.batch.job)
        return turn

    def run(self, jobs, take, listener):
        self._take, self._portable = take, set(jobs)
        self._executor.run(jobs, self._portable, listener, math.inf)
