"""The manual as a site. Its front page is the README, and its API page ends in the docstrings."""

import inspect
from pathlib import Path

from sphinx.application import Sphinx

import hiddenwood as hw

project, release = "hiddenwood", hw.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"hiddenwood {release}"
html_show_copyright = False
html_static_path = html_css_files = ["wide.css"]
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order, autodoc_typehints = "bysource", "none"
napoleon_custom_sections, napoleon_use_rtype = [("Attributes", "params_style")], False
strip_signature_backslash = True  # and with it, keep the underscore of `network_`
add_module_names = False
toc_object_entries_show_parents = "hide"

_HANDED_OUT = (  # users get these, but never make them
    "hiddenwood_adapters.causal.learners.report.Report",
    "hiddenwood_adapters.causal.study.status.Status",
    "hiddenwood_adapters.causal.study.recording.Told",
    "hiddenwood_adapters.causal.analysis.analysis.Analysis",
    "hiddenwood_adapters.causal.analysis.comparison.Comparison",
    "hiddenwood_adapters.missing.evaluation.report.Evaluation",
    "hiddenwood_adapters.missing.explanation.result.Explanation",
    "hiddenwood_experiments.causal.reproduction.CausalProblem",
    "hiddenwood_experiments.missing.reproduction.MissingProblem",
)


def _entry(name: str) -> str:
    value = getattr(hw, name)
    if not inspect.isclass(value):
        return f".. autofunction:: hiddenwood.{name}"
    ours = [base for base in value.__mro__ if base.__module__.startswith("hiddenwood")]
    members = {member for base in ours for member in vars(base)}
    public = sorted(member for member in members if not member.startswith(("_", "set_")))
    call = "()" if value is hw.ExpectedModel else ""  # its constructor is private
    listed = f"\n   :members: {', '.join(public)}" if public else ""
    return f".. autoclass:: hiddenwood.{name}{call}{listed}"


def _complete(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "index":
        readme = Path(app.srcdir).with_name("README.md").read_text("utf-8")
        readme = readme.replace("](docs/", "](").replace("](examples)", "](examples.md)")
        readme = readme.replace("](CHANGELOG.md)", "](changelog.md)")
        source[0] = readme.replace("[MIT](LICENSE)", "MIT") + source[0]
    elif page == "changelog":
        changes = Path(app.srcdir).with_name("CHANGELOG.md").read_text("utf-8")
        source[0] = changes.replace("](docs/", "](")
    elif page == "reference/api":
        entries = [*map(_entry, hw.__all__)]
        entries += [
            f".. autoclass:: {each}()\n   :members:\n   :inherited-members:" for each in _HANDED_OUT
        ]
        source[0] += "\n## In full\n\n```{eval-rst}\n" + "\n\n".join(entries) + "\n```\n"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _complete)
