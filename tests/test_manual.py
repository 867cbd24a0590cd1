"""The manual lists every public name and command, and its links work without Sphinx."""

import re
from inspect import isclass
from pathlib import Path

import pytest

import distfs
from distfs.cli.main import make_parser
from distfs.search import SEARCHES

REPOSITORY_ROOT = Path(__file__).parent.parent
REFERENCE_DIRECTORY = REPOSITORY_ROOT / "docs" / "reference"
PAGES = [*sorted(REPOSITORY_ROOT.glob("*.md")), *sorted(REPOSITORY_ROOT.glob("docs/**/*.md"))]


def read_prose(page):
    """Return the text of `page` without its fenced blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def read_anchors(page):
    """Return the anchors that a Markdown renderer generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_command_reference_includes_every_command():
    [subparsers_action] = make_parser()._subparsers._group_actions
    source = (REFERENCE_DIRECTORY / "cli.md").read_text("utf-8")
    assert set(re.findall(r":path: (\S+)", source)) == set(subparsers_action.choices)


def test_api_reference_includes_every_public_name():
    source = "".join(page.read_text("utf-8") for page in REFERENCE_DIRECTORY.glob("api/*.md"))
    documented_names = set(re.findall(r"^\.\. auto\w+:: distfs\.(\w+)$", source, re.MULTILINE))
    for member_list in re.findall(r":members: (.*)", source):
        documented_names.update(member_list.split(", "))
    assert set(distfs.__all__) <= documented_names


@pytest.mark.parametrize("name", distfs.__all__)
def test_public_name_has_a_docstring_with_an_example(name):
    public_object = getattr(distfs, name)
    docstring = public_object.__doc__
    is_exception = isclass(public_object) and issubclass(public_object, Exception)
    assert docstring
    assert is_exception or ">>> " in docstring


@pytest.mark.parametrize(("name", "search_class"), SEARCHES.items())
def test_reference_maps_search_name_to_class(name, search_class):
    pages = [REFERENCE_DIRECTORY / "api" / "wrappers.md", REFERENCE_DIRECTORY / "filter-searches.md"]
    lines = [line for page in pages for line in read_prose(page).splitlines()]
    assert any(f"`{name}`" in line and f"`{search_class.__name__}`" in line for line in lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve(page):
    for relative_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_prose(page)):
        target = page.parent / relative_path if relative_path else page
        assert target.exists()
        if anchor:
            assert anchor in read_anchors(target)


def test_architecture_page_names_existing_modules():
    prose = read_prose(REPOSITORY_ROOT / "docs" / "internals" / "architecture.md")
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", prose)
    missing_paths = [
        path
        for path in paths
        if not (REPOSITORY_ROOT / "distfs" / path).exists() and not (REPOSITORY_ROOT / path).exists()
    ]
    assert paths
    assert missing_paths == []
