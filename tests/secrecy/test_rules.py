import sys

import pytest

from pytest_mlexp import secrecy
from pytest_mlexp.secrecy import conceal, mask, redact, redact_level, scrub, without_credentials


@pytest.fixture(autouse=True)
def _nothing_met_yet(monkeypatch):
    monkeypatch.setattr(secrecy, "_met", set())


MARKED = [
    "load(password='{}', rows=5)",
    "load(dbPassword='a b, {}')",
    'load(PGPASSWORD="it\'s {}")',
    "load(secret_key_base=b'{}')",
    "load(hf_token2='{}')",
    "load(openai_key='{}')",
    "load(db_pass='{}')",
    "load(auth=('me', '{}'))",
    "load(auth=BasicAuth(user='me', word=['(', '{}']))",
    "load(credentials={{'a': {{'b': 1}}, 'c': '{}'}})",
    "load(headers={{'X-Api-Key': '{}'}})",
    "load(headers=[('Cookie', 'session={}')])",
    """load(body='{{"clientSecret":"{}"}}')""",
    "load(dsn='host=db password=a,{} port=5')",
    "Server=db;Pwd=a&{};Database=x",
    "redis://:{}@cache:6379/0",
    "mysql://me:a@{}@db/x",
    "mysql://me:a/{}@db/x",
    "https://{}@git.example/repo",
    "https://files.example/a.csv?key={}&v=2",
    "https://files.example/a.csv?X-Amz-Signature={}",
    "--api-key={}",
    "Authorization: Basic {}",
    "rejected Bearer {}",
    "api_key = '{}'",
    "sk-ABCDEFGHIJKLMNOPQRST{}",
    "-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("form", MARKED)
def test_a_marked_secret_leaves_messages_names_and_parameters(form):
    one, other = form.format("tulip77"), form.format("tulip78")

    assert "tulip" not in scrub(one)
    assert scrub(scrub(one)) == scrub(one)
    assert "tulip" not in conceal(one) + redact("setting", one)
    assert conceal(one) != conceal(other)
    assert conceal(conceal(one)) == conceal(one)
    assert redact("setting", one) != redact("setting", other)


def test_what_surrounds_a_secret_stays():
    text = "f(auth=('me', 'x'), url='https://me:pw@host/a?sig=abc&v=2', token=abc, n=3)"
    assert mask(text) == "f(auth=***, url='https://me:***@host/a?sig=***&v=2', token=***, n=3)"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("key", "name"),
        ("select__key", "user_id"),
        ("key", "exports/3f9a7c21.parquet"),
        ("sort_key", "layer2"),
        ("pad_token", "[PAD]"),
        ("token_pattern", r"\b\w+\b"),
        ("tokenizer", "bert-base-uncased"),
        ("max_tokens", "128"),
        ("monkey", "rhesus"),
        ("author", "Fisher"),
        ("secretion", "insulin"),
        ("sig", "0.05"),
        ("low_pass", "butter"),
        ("password_file", "/run/keys/db"),
        ("url", "https://host:8080/@team/a.csv?rev=2"),
        ("url", "ssh://git@host/repo"),
        ("folder", "/srv/project/data"),
        ("folder", "/home/me/envs/research/data"),
        ("source", "postgres"),
    ],
)
def test_ordinary_values_stay_readable(name, value, monkeypatch):
    monkeypatch.setenv("OLDPWD", "/srv/project")
    monkeypatch.setenv("CONDA_DEFAULT_ENV", "research")
    call = f"load({name}={value!r})"

    assert redact(name, value) == value
    assert scrub(call) == call
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("CHOICE", value)
    assert conceal(call) == call
    assert redact_level(name, value) == value


@pytest.mark.parametrize(
    "text", ["Invalid token: expected a number", "if token==other", "Bearer of"]
)
def test_prose_is_no_secret(text):
    assert scrub(text) == text


def test_an_ordinary_name_with_a_random_value_is_a_secret():
    assert redact("key", "9f2c4e7a11").startswith("<hidden ")


def test_a_variables_secret_is_known_without_its_name(monkeypatch):
    monkeypatch.setenv("VENDOR_TOKEN", "/daisy+41")
    monkeypatch.setenv("WAREHOUSE", "mysql://me:peony-52@db/x")
    monkeypatch.setenv("APP_CREDENTIALS", sys.executable)
    text = f"{sys.executable} sent /daisy+41 and peony-52"

    assert scrub(text) == f"{sys.executable} sent ${{VENDOR_TOKEN}} and ${{WAREHOUSE}}"
    assert conceal(text).count("<hidden ") == 2


def test_a_secret_once_met_is_masked_where_nothing_marks_it():
    text = "refused aster-63, lilac@74 and poppy-85"
    assert scrub(text) == text
    redact("api_key", repr("aster-63"))
    conceal("load(url='mysql://me:lilac%4074@db', headers={'Authorization': 'Bearer poppy-85'})")
    assert scrub(text) == "refused ***, *** and ***"


@pytest.mark.parametrize(
    ("address", "bare", "with_user"),
    [
        ("tcp://me:a@b@host:1", "tcp://host:1", "tcp://me@host:1"),
        ("me:pw@host:1", "host:1", "me@host:1"),
        ("postgresql://host/x?password=pw", "postgresql://host/x", "postgresql://host/x"),
    ],
)
def test_an_address_loses_its_credentials(address, bare, with_user):
    assert without_credentials(address) == bare
    assert without_credentials(address, keep_user=True) == with_user
