import subprocess

import pytest

from tests.project import Project
from tests.results.conftest import in_a_test  # noqa: F401


class Repository(Project):
    """A project in git."""

    def __init__(self, path):
        super().__init__(path)
        self.write(".gitignore", ".mlexp/\n.pytest_cache/\n")
        self.git("init", "-b", "main")

    def git(self, *arguments):
        settings = ["user.name=Test", "user.email=test@example.invalid", "commit.gpgsign=false"]
        command = ["git", *(word for each in settings for word in ("-c", each)), *arguments]
        done = subprocess.run(command, cwd=self.path, check=True, capture_output=True, text=True)
        return done.stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-m", "Change")

    def edit(self, name, old, new):
        file = self.path / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")
