"""Sphinx configuration. The source directory is the repository root; see `make docs`."""

import subnyq

project = "subnyq"
release = subnyq.__version__
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md", "docs/*.rst", "src/subnyq/weights/README.md"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 4
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give types and shapes
napoleon_google_docstring = False
napoleon_use_ivar = True
autodoc_inherit_docstrings = False  # overrides are documented once, under the base class
suppress_warnings = ["ref.python"]  # names such as `shape` belong to several classes
