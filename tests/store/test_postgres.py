"""A server that a team shares."""

import re
import uuid
from pathlib import Path

import pytest
from sqlalchemy import make_url

from pytest_mlexp.errors import StoreError
from pytest_mlexp.store import Store
from tests.store import samples

MANUAL = Path(__file__).parents[2] / "docs" / "database.md"


class Team:
    """A database with the manual's people as roles. Roles are global, so each gets a suffix."""

    def __init__(self, admin, url):
        self.admin, self._url = admin, make_url(url)
        suffix = uuid.uuid4().hex[:8]
        self.names = {name: f"{name}_{suffix}" for name in ("lab", "alice", "bob", "carol")}
        for name in ("alice", "bob", "carol"):
            self.run(f"CREATE ROLE {name} LOGIN PASSWORD 'for-tests'")

    def run(self, sql):
        names = self.names | {"results": self._url.database}
        return self.admin.execute(re.sub(r"\w+", lambda word: names.get(word[0], word[0]), sql))

    def url(self, name, **query):
        url = self._url.set(username=self.names[name], password="for-tests")
        return url.update_query_dict(query).render_as_string(hide_password=False)

    def record(self, name, key, **query):
        with Store(self.url(name, **query)) as store:
            return samples.record(store, samples.one_of_each(key), key)


@pytest.fixture
def team(postgres):
    import psycopg

    with psycopg.connect(postgres, autocommit=True) as admin:
        team = Team(admin, postgres)
        team.run("REVOKE CREATE ON SCHEMA public FROM PUBLIC")  # the default from version 15
        yield team
        roles = "SELECT rolname FROM pg_roles WHERE rolname IN ('lab', 'alice', 'bob', 'carol')"
        for (role,) in team.run(roles).fetchall():
            admin.execute(f"DROP OWNED BY {role} CASCADE; DROP ROLE {role}")


def test_the_manuals_grants_let_a_team_write_and_a_guest_read(team):
    for block in re.findall(r"```sql\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL):
        if "GRANT" in block:
            team.run(block)

    assert [team.record("alice", "first"), team.record("bob", "second")] == [1, 2]
    with Store(team.url("carol"), create=False) as store:
        assert samples.rows(store, "select count(*) from scores") == [(4,)]
        assert store.claims(2) == [samples.claim()]
    with pytest.raises(StoreError, match=r"permission denied.*docs/database\.md"):
        team.record("carol", "third")


def test_users_with_schemas_of_their_own_share_one_database(team):
    team.run("CREATE SCHEMA AUTHORIZATION alice; CREATE SCHEMA AUTHORIZATION bob")
    with pytest.raises(StoreError, match="search_path=NAME"):
        team.record("alice", "refused")

    team.run("GRANT CREATE ON SCHEMA public TO alice")
    team.run("ALTER DEFAULT PRIVILEGES FOR ROLE alice GRANT ALL ON TABLES TO bob")

    assert [team.record("alice", "first"), team.record("bob", "second")] == [1, 2]


def test_results_that_are_in_a_users_own_schema_stay_in_use(team):
    team.run("CREATE SCHEMA AUTHORIZATION alice")

    assert team.record("alice", "first", options=f"-csearch_path={team.names['alice']}") == 1
    assert team.record("alice", "second") == 2


def test_a_run_outlives_the_servers_limit_on_idle_sessions(team, postgres):
    team.run("ALTER DATABASE results SET idle_session_timeout = '500ms'")

    with Store(postgres) as store:
        store.start_run(samples.run())
        team.run("SELECT pg_sleep(1)")

        with Store(postgres) as other:
            assert other.run().status == "running"
        store.finish_run("passed")
        assert store.run().status == "passed"
