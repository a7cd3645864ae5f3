"""The receiving end of every link, in the one process that writes to the database."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from typing import Any

from pytest_mlexp.schedule import messages
from pytest_mlexp.schedule.recorder import Recorder
from pytest_mlexp.schedule.scheduler import Reply, Scheduler


class Coordinator:
    """Passes each message to the scheduler, the recorder, or a service that `Call` names."""

    def __init__(self, recorder: Recorder, services: Mapping[str, Callable[..., Any]]) -> None:
        self.recorder = recorder
        self.scheduler = Scheduler(recorder.crashers)
        store = recorder.store
        reading = {"predictions": store.predictions, "query": store.query, "flush": store.flush}
        self._services: dict[str, Any] = {**reading, **services}

    def handle(self, peer: str, message: object, reply: Reply) -> None:
        scheduler, recorder = self.scheduler, self.recorder
        if peer not in scheduler:  # it has left, and this is its connection closing
            return
        match message:
            case messages.Save():
                recorder.save(message)
            case messages.Subscribe(experiments):
                scheduler.subscribe(peer, (experiment.key for experiment in experiments))
                reply(recorder.known(experiments))
            case messages.Submit():
                scheduler.submit(peer, message)
            case messages.Packed(parcels):
                scheduler.packed(peer, parcels)
            case messages.Take():
                scheduler.take(peer, message, reply)
            case messages.Help():
                scheduler.help(peer, reply)
            case messages.Deliver(batch, outcomes, relayed):
                recorder.add_outcomes(outcomes)
                scheduler.deliver(None if relayed else peer, batch, outcomes)
            case messages.Release():
                scheduler.release(message)
            case messages.Drop(experiment):
                scheduler.drop(peer, experiment)
            case messages.Withdraw():
                scheduler.subscribe(peer, ())
            case messages.Leave(died):
                recorder.add_outcomes(scheduler.leave(peer, died))
            case messages.Note(text):
                recorder.notes.append(text)
            case messages.Call(service, arguments):
                reply(self._services[service](*arguments))
        scheduler.answer_waiting()


class DirectLink:
    """The link of the only process, which holds the coordinator itself."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._lock = threading.RLock()
        coordinator.scheduler.join("main")

    def ask(self, message: object) -> Any:
        answers: list[Any] = []
        with self._lock:
            self._coordinator.handle("main", message, answers.append)
        return answers[0] if answers else None

    send = hold = ask
