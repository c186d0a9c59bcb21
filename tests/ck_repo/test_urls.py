import pytest

from ck import CkError
from ck_repo.git import urls


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss/word@example.org/a", "https://example.org/a"),
        ("https://token@example.org/a?key=secret", "https://example.org/a"),
        ("https://example.org:8443/a@b", "https://example.org:8443/a@b"),
        ("ssh://git:secret@example.org/a", "ssh://git@example.org/a"),
        ("git@example.org:team/a.git", "git@example.org:team/a.git"),
    ],
)
def test_public_form_has_no_secret(url, shown):
    assert urls.public(url) == shown


@pytest.mark.parametrize("url", ["ext::true", "-x", "ssh://-oX/a", "me@-oX:a", "fd://1", "a\nb"])
def test_a_url_that_is_not_only_an_address_is_refused(url):
    with pytest.raises(CkError, match="refusing"):
        urls.checked(url)
