import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardwon.core.masking import mask, mask_data
from hardwon.core.text import clip, printable
from hardwon.models.prompts import quote

SECRET = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4"


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"use sk-proj-{SECRET} now", "use [secret] now"),
        (f"ghp_{SECRET}", "[secret]"),
        (f"Authorization: Bearer {SECRET}", "Authorization: Bearer [secret]"),
        ("DB_PASSWORD=hunter ./run", "DB_PASSWORD=[secret] ./run"),
        ('{"api_key": "abc def"}', '{"api_key": "[secret]"}'),
        ('"access_token": "abc", "token": "a1b2"', '"access_token": "[secret]", "token": "[secret]"'),
        ("password: hunter22", "password: [secret]"),
        ("postgres://ann:p@ss@db/app", "postgres://ann:[secret]@db/app"),
        (f"a\n-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\n-----END RSA PRIVATE KEY-----\nb", "a\n[secret]\nb"),
        (f"-----BEGIN PRIVATE KEY-----\n{SECRET}", "[secret]"),
    ],
)
def test_secrets_are_masked_once(text, masked):
    assert mask(text) == mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password: help",
        "max_tokens=100",
        '{"token": "ETH"}',
        "a risk-assessment-for-the-quarter",
        "the bearer of news",
    ],
)
def test_prose_is_left_alone(text):
    assert mask(text) == text


def test_secrets_are_found_inside_data():
    data = {"password": "x", "steps": [{"run": f"export TOKEN={SECRET}"}], "token": "ETH"}
    assert mask_data(data) == {
        "password": "[secret]",
        "steps": [{"run": "export TOKEN=[secret]"}],
        "token": "ETH",
    }


@given(st.integers(0, 120))
def test_a_secret_does_not_survive_by_being_clipped(padding):
    quoted = quote(f"{'x' * padding} sk-{SECRET} {'y' * (120 - padding)}", 90)
    assert not any(SECRET[start : start + 5] in quoted for start in range(len(SECRET) - 4))


@given(st.text(), st.integers(1, 50))
def test_clipped_text_fits(text, limit):
    assert len(clip(text, limit)) == min(limit, len(text))


def test_a_terminal_gets_no_commands():
    assert printable("a\x1b[2J\r\u202eb\n\tç") == "a\\x1b[2J\\r\\u202eb\n\tç"
