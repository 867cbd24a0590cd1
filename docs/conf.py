"""Sphinx configuration. Build with `sphinx-build -W docs build/docs`; it needs no network."""

import re

from docutils import nodes
from sphinx.application import Sphinx

from distfs import __version__
from distfs.cli.main import make_parser

project = "distfs"
release = __version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinxarg.ext"]

myst_heading_anchors = 3  # the same anchors as on a repository site
smartquotes = False  # they would turn the "--" of an option into a dash
default_role = "literal"

autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types
numpydoc_show_class_members = False

html_theme = "pydata_sphinx_theme"
html_title = f"distfs {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_theme_options = {"secondary_sidebar_items": ["page-toc"]}
html_show_copyright = False
html_show_sourcelink = False

# A link from an index page to a page in its own directory, or to the index of a subdirectory.
CHILD_LINK_PATTERN = re.compile(r"\]\(([\w-]+(?:/index)?)\.md\)")


def append_toctree(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Derive an index page's toctree from its links, so that the page itself stays plain Markdown."""
    if document_name.rpartition("/")[2] == "index":
        child_names = dict.fromkeys(CHILD_LINK_PATTERN.findall(source[0]))
        source[0] += "\n".join(["", "```{toctree}", ":hidden:", *child_names, "```", ""])


def append_metavars(app: Sphinx, doctree: nodes.document) -> None:
    """Show each option with its argument, as in `--target COL`, which sphinx-argparse omits."""
    if app.env.docname != "reference/cli":
        return
    [subparsers_action] = make_parser()._subparsers._group_actions
    for command, parser in subparsers_action.choices.items():
        metavars = {", ".join(action.option_strings): action.metavar for action in parser._actions}
        for option in doctree.ids[command].findall(nodes.option_string):
            if metavar := metavars.get(option.astext()):
                option.append(nodes.Text(f" {metavar}"))


def setup(app: Sphinx) -> None:
    app.connect("source-read", append_toctree)
    app.connect("doctree-read", append_metavars)
