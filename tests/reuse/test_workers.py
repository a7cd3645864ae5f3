"""An xdist worker that helps a test lacks what the test has set, and must not decide its scores."""

LIBRARY = "import time\nFACTOR = [1]\ndef factor(): time.sleep(0.05); return FACTOR[0]"
TESTS = """
    import os, subprocess, time
    import vendor

    def from_a_shell(rng):
        time.sleep(0.05)
        command = "echo 0%K%" if os.name == "nt" else "echo 0$K"
        return {"value": int(subprocess.check_output(command, shell=True))}

    def from_a_library(rng):
        return {"value": vendor.factor()}

    def test_nothing(mlexp): ...

    def test_settings(mlexp, monkeypatch):
        monkeypatch.setenv("K", "2")
        assert mlexp.trials(from_a_shell, repeats=20).mean() == 2
        vendor.FACTOR[0] = 3
        assert mlexp.trials(from_a_library, repeats=20).mean() == 3
"""


def test_scores_follow_the_settings_of_the_test_and_the_summary_says_what_is_not_reused(project):
    project.write("site/vendor/__init__.py", LIBRARY)
    project.write("site/vendor-1.0.dist-info/RECORD", "vendor/__init__.py,,\n")
    project.write("test_set.py", TESTS)
    run = project.run("-n2", "test_set.py", env={"PYTHONPATH": str(project.path / "site")})

    assert run.code == 0, run.output
    assert "from_a_shell is never reused, as it starts a process" in run.output
