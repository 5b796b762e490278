"""The manual documents every setting, command, export format and limit, and its links resolve."""

import re
from dataclasses import fields
from pathlib import Path

import pytest

from dld_core.base import limits
from dld_core.base.settings import PRESETS, Settings
from dld_core.cli.parser import EXPORT_FORMATS, build_parser
from dld_core.exports import FORMATS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def list_anchors(file):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    headings = re.findall(r"^#+ (.+)$", file.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_setting_and_preset_is_documented():
    for setting in fields(Settings):
        default = f"`{setting.default}`" if setting.default != "" else "None"
        assert f"| `{setting.name}` | {default} |" in read_page("settings") and setting.metadata["help"] in read_page(
            "settings"
        )
    assert all(f"`{preset}`" in read_page("settings") for preset in PRESETS)


def test_every_command_is_documented():
    commands = re.findall(r"^    (\w+) ", build_parser().format_help(), re.MULTILINE)
    assert sorted(commands) == sorted(re.findall(r"^\| `dld (\w+)", read_page("usage"), re.MULTILINE))


def test_every_format_and_limit_is_documented():
    assert re.split(", | or ", EXPORT_FORMATS) == list(FORMATS)
    assert all(f"| `{name}` |" in read_page("formats") for name in FORMATS)
    for name, value in vars(limits).items():
        if name.isupper():
            assert (f"{value >> 30} GiB" if name.endswith("BYTES") else f"{value:,}") in read_page("formats")


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_links_resolve(file):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", file.read_text(encoding="utf-8")):
        target = file.parent / path if path else file
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)
