import pytest

from deftstream.streams.errors import without_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://ana:hunter2@host/api failed", "at https://***@host/api failed"),
        ("s3://KEY:a/b+c@bucket/archive", "s3://***@bucket/archive"),
        ("http://TOKEN@host:5000", "http://***@host:5000"),
        (
            "postgresql://h/db?user=ana&password=pw now",
            "postgresql://h/db?user=ana&password=*** now",
        ),
        ("https://host/people/ana@example?page=2", "https://host/people/ana@example?page=2"),
    ],
)
def test_secrets_in_uris_are_starred_out(text, shown):
    assert without_secrets(text) == shown
