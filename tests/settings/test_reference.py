from stallwatch.config.settings import NAMES
from tests.settings import reference


def test_every_setting_is_described_and_the_docs_list_is_current():
    assert tuple(name for _, settings in reference.groups() for name, _, _ in settings) == NAMES
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run python -m tests.settings.reference"


def test_the_settings_file_explains_each_setting_as_the_class_does():
    """Its values are the user's to change."""
    comments = [line for line in reference.toml().splitlines() if " = " not in line]
    assert set(comments) <= set(reference.TOML.read_text("utf-8").splitlines())
