import pytest

from stallwatch.signals import listing
from tests.story import watchdog


@pytest.fixture
def aws():
    with watchdog(stop=True) as sandbox:
        yield sandbox


@pytest.fixture
def small_pages(monkeypatch):
    """A fiftieth of the real sizes, so that 2,000 keys take as many calls as 100,000."""
    monkeypatch.setattr(listing, "PAGE_KEYS", listing.PAGE_KEYS // 50)
    monkeypatch.setattr(listing, "MAX_OBJECTS", listing.MAX_OBJECTS // 50)
    monkeypatch.setattr(listing, "FIRST_TAIL_KEYS", listing.PAGE_KEYS)
