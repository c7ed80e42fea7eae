"""The docs' examples work, and their lists are complete."""

import re
from pathlib import Path

import pytest

from forebay import Client
from forebay.compose.main import forebay
from forebay.schemas.events import EVENT_TYPES
from forebay.schemas.options import ReadOptions
from forebay.schemas.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
MANUAL = "\n".join(PAGES.values())


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[ROOT / "docs" / f"{page}.md"], re.DOTALL)


def test_the_example_definition_takes_the_example_file(server, dataset):
    definition, file = (
        (ROOT / "examples" / name).read_bytes() for name in ("orders.yaml", "orders.csv")
    )
    server.http.put(f"/v1/datasets/{dataset}", content=definition).raise_for_status()

    execution = server.load(dataset, file)

    assert (execution["mode"], execution["rows"]["inserted"]) == ("upsert", 8)


def test_the_definition_in_the_manual(server, dataset):
    [definition] = blocks("yaml", "definitions")
    server.http.put(f"/v1/datasets/{dataset}", content=definition).raise_for_status()
    rows = "1,Ann,open,01/02/2024,,5\n2,Bo,test,01/02/2024,,5\n3,Cy,shipped,01/02/2024,,5\n"

    execution = server.load(
        dataset, f"id,Kunde,status,ordered,shipped,amount\n{rows}", warn_percent=50
    )

    assert [execution["rows"][kind] for kind in ("good", "filtered", "ugly")] == [1, 1, 1]


def test_every_name_is_in_the_manual():
    names = [
        *(name.upper() for name in Settings.__struct_fields__),
        *(f"`{name}`" for name in ReadOptions.__struct_fields__),
        *(f"`{name}" for name in forebay.commands),
        *(event.rpartition(".")[2] + "`" for event in EVENT_TYPES),
    ]

    assert [name for name in names if name not in MANUAL] == []


def test_the_manual_names_no_command_that_is_missing():
    assert set(re.findall(r"`forebay ([a-z][a-z-]*)", MANUAL)) <= set(forebay.commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        linked = (page.parent / target) if target else page
        assert linked.exists()
        headings = anchor and re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub("[,']", "", h.lower()).replace(" ", "-") for h in headings
        ]


def test_the_clients_example(server, dataset, monkeypatch, capsys):
    [example] = blocks("python", "sending")
    monkeypatch.setenv("FOREBAY_URL", server.url)
    monkeypatch.setenv("FOREBAY_TOKEN", server.token)

    exec(example.replace("people", dataset), {})

    assert (capsys.readouterr().out, server.rows(dataset)) == ("1\ntoo_many_rejects 2\n", [])


def test_the_pipeline_and_the_scenario_in_the_manual(installation, tmp_path, monkeypatch, capsys):
    server = installation.start(landing_dir=tmp_path)
    monkeypatch.setenv("FOREBAY_URL", server.url)
    monkeypatch.setenv("FOREBAY_TOKEN", server.token)
    documents = [*blocks("yaml", "pipelines"), *blocks("yaml", "scenarios")]
    (tmp_path / "manual.yaml").write_text("---\n".join(documents))
    server.load("visits", "page,seconds\nhome,1\nhome,3\n")

    with Client() as client:
        client.apply(tmp_path)
        client.stages.run("visits", downstream=True)
    exec(*blocks("python", "scenarios"), {})

    assert (server.rows("visits_by_page"), server.rows("slow_visits")) == (
        [("home", 2)],
        [("home", 3)],
    )
    assert capsys.readouterr().out == "completed [1, 1, 1, 1]\n"
