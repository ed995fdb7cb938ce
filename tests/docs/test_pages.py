"""The docs' links lead somewhere, and the settings and files that they name exist."""

import re

import pytest

from mmda_jax import __version__, load_config
from mmda_jax.config import flatten
from tests.docs.pages import PAGES, ROOT, spans, tokens

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_every_link_leads_to_a_file_and_its_heading(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    assert all((page.parent / file).exists() for file in re.findall(r'src="(.*?)"', text))


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@each_page
def test_the_settings_and_files_in_the_text_exist(page):
    configs = [load_config(f"configs/manifest_{name}.py") for name in ("grid", "subjects")]
    known = {key for config in configs for key in flatten(config.to_dict())}
    for span in spans(page):
        key = re.match(r"(?:--config\.|(?=data\.(?!py|md)))([a-z_.]+[a-z])(=|$)", span)
        assert not key or key[1] in known, span
        path = re.fullmatch(r"(benchmarks|configs|data_prep|mmda_jax|tests)/[\w./]*", span)
        assert not path or (ROOT / span).exists(), span


def test_the_changelog_has_this_version():
    assert f"\n## {__version__}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
