"""PyTorch's global generator. The package is a stand-in, since the real one is gigabytes."""

import random

import pytest

from pytest_mlexp import fit_seed

TORCH = """
    import random

    class Generator(random.Random):
        manual_seed = random.Random.seed
        get_state, set_state = random.Random.getstate, random.Random.setstate

    default_generator = Generator()
"""
TESTS = """
    def draw(rng):
        import torch

        return {"drawn": torch.default_generator.random()}

    def test_first_imported_by_a_trial(mlexp):
        mlexp.trials(draw, repeats=6)

    def test_restored(mlexp):
        import torch

        before = torch.default_generator.get_state()
        mlexp.trials(draw, repeats=8)
        assert torch.default_generator.get_state() == before
"""


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_it_is_seeded_for_each_fit_and_restored(project, workers):
    project.write("site/torch/__init__.py", TORCH)
    project.write("site/torch-2.0.dist-info/RECORD", "torch/__init__.py,,\n")
    project.write("test_draws.py", TESTS)
    run = project.run(workers, "test_draws.py", env={"PYTHONPATH": str(project.path / "site")})

    assert run.code == 0, run.output
    assert {key[2]: value for key, value in project.scores().items()} == {
        repeat: random.Random(fit_seed(0, repeat, 0, "global")).random() for repeat in range(8)
    }
