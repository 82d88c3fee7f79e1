import os
import subprocess
import sys
import time
import warnings
import zipfile
from base64 import urlsafe_b64encode
from hashlib import sha256
from importlib.machinery import ModuleSpec
from importlib.util import LazyLoader, module_from_spec, spec_from_file_location
from textwrap import dedent
from types import ModuleType, SimpleNamespace
from zipimport import zipimporter

import pytest

from cachewhy.source_index import CodeIndex, catalog, modules, templates


class Process:
    """An index that sees only the files of one test, and not the strings of the test itself."""

    def __init__(self, root):
        self.root = root
        self.modules = {}
        self.index = CodeIndex()

    def file(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).removeprefix("\n"), "utf-8")
        os.utime(path, (1e9, 1e9))
        return path

    def load(self, text, file="app.py"):
        name = file.removeprefix("site-packages/").removesuffix(".py").replace("/", ".")
        spec = spec_from_file_location(name, self.file(file, text))
        self.modules[name] = module_from_spec(spec)
        self.index.refresh()

    def locate(self, *lines):
        return [", ".join(map(str, places)) for places in self.index.locate(lines)]

    def name(self, heading):
        return self.index.name(heading, heading.strip("#<> ").partition(":")[0])


@pytest.fixture
def process(tmp_path, monkeypatch):
    process = Process(tmp_path)
    monkeypatch.setattr(modules, "sys", SimpleNamespace(modules=process.modules))
    return process


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ('x = """one\\ntwo\nCurrent time: {now}"""', 2),
        ('x = """one \\\ntwo\nCurrent time: %s"""', 3),
        ('x = r"""a\\n\nCurrent time: $now"""', 2),
        ('x = ("one\\n"\n# "Current time: "\nf"Current "\nf"time: {now}")', 3),
        ('x = f"""{g(\n1)}\nCurrent time: {now:{width}}"""', 3),
        ('x = ("é\\n" +\n"Current time: " + now)', 2),
        ("x = f'''\n{g(f\"Current time: {now}\")}'''", 2),
        ('x = dedent(\n"""\nCurrent time: {now}""")', 3),
        ('x = 1\r\ny = "\\x43urrent\\N{SPACE}time: {}"', 2),
    ],
)
def test_a_literal_is_located_at_its_exact_line(process, source, line):
    process.load(source)
    assert process.locate("Current time: 12:00") == [f"app.py:{line}"]


def test_a_location_has_the_function_and_no_folder_above_the_package(process):
    process.load('class A:\n def build(self): return f"Current time: {x}"', "shop/prompts.py")
    assert process.locate("Current time: 1") == ["shop/prompts.py:2 in build"]


@pytest.mark.parametrize(
    "source",
    ['"""Current time: 1"""', 'log.info(f"Current time: {x}")', 'raise E(f"Current time: {x}")'],
)
def test_docstrings_logs_and_errors_are_not_prompts(process, source):
    process.load(source)
    assert process.locate("Current time: 1") == [""]


TWINS = """
    def chat(): return f"## Chat state\\nCurrent time: {x}"
    def batch(): return f"## Batch state\\nCurrent time: {x}"
"""


def test_a_literal_in_two_places_gives_both(process):
    process.load(TWINS)
    assert process.locate("Current time: 1") == ["app.py:1 in chat, app.py:2 in batch"]


def test_the_heading_settles_a_literal_in_two_places(process):
    process.load(TWINS)
    assert process.locate("## Batch state", "Current time: 1")[1] == "app.py:2 in batch"


def test_a_weak_template_is_found_only_through_what_its_section_uses(process):
    process.load('def rows(): return f"- {a}: {b}"\ndef other(): return f"- {a}: {b}"', "lib.py")
    process.load('def build(): return f"## Task list\\n{rows()}\\n## Memory\\n{load()}"\n')
    assert process.locate("## Task list", "- 1: open")[1] == "lib.py:1 in rows"
    assert process.locate("- 1: open") == [""]


def test_a_weak_template_does_not_claim_the_data_of_the_next_section(process):
    process.load("""
        def build():
            parts = ["## Task list"]
            parts += [f"- {task}" for task in tasks]
            parts.append("## Memory")
            parts.append(load())
    """)
    assert process.locate("## Memory", "- likes tea") == ["app.py:4 in build", ""]


def test_a_module_imported_later_is_found(process):
    process.load("x = 1")
    assert process.locate("Current time: 1") == [""]
    process.load('x = f"Current time: {x}"', "late.py")
    assert process.locate("Current time: 1") == ["late.py:1"]


def test_a_module_in_a_zip_file_is_found(process):
    with zipfile.ZipFile(process.root / "app.zip", "w") as archive:
        archive.writestr("app.py", 'x = f"Current time: {x}"')
    spec = zipimporter(str(process.root / "app.zip")).find_spec("app")
    process.modules["app"] = module_from_spec(spec)
    process.index.refresh()
    assert process.locate("Current time: 1") == ["app.py:1"]


def test_a_file_edited_since_it_was_imported_is_not_trusted(process):
    process.load('x = f"Current time: {x}"')
    process.file("app.py", 'y = 1\nx = f"Current time: {x}"')
    assert process.locate("Current time: 1") == [""]


def test_a_library_is_marked_and_needs_more_than_a_few_words(process):
    source = 'x = f"## Tools\\nYou are at step {n} of your reasoning."'
    process.load(source, "site-packages/kit/agent.py")
    assert process.locate("You are at step 2 of your reasoning.", "## Tools") == 2 * [
        "kit/agent.py:1 (library kit)"
    ]
    assert process.locate("## Tools") == [""]


@pytest.mark.parametrize(
    ("source", "heading", "name"),
    [
        ('x = "a\\n## Task list\\nb"', "## Task list", "Task list"),
        ('section("Task list", x)', "## Task list", "Task list"),
        ('x = f"Mood: {x}"', "Mood: calm", "Mood"),
        ('x = f"## Notes for {user}"', "## Notes for Ada", "Notes for …"),
        ('x = f"## {user}的笔记"', "## 李雷的笔记", "…的笔记"),
        ('x = f"## {a} plans {b} trips"', "## Ada plans two trips", "… plans … trips"),
        ('x = f"## {user}"', "## Ada", None),
        ('x = f"## {user} ({count})"', "## Ada (3)", None),
        ('x = f"{user}: the annual summary"', "ann: the annual summary", None),
        ('x = "Ask Ada Lovelace about it"', "## Ada", None),
        ('x = 1  # "Ada"', "## Ada", None),
    ],
)
def test_a_name_holds_only_text_from_code(process, source, heading, name):
    process.load(source)
    assert process.name(heading) == name


def test_a_tag_is_named_without_its_attributes(process):
    process.load("""x = f'<memory user="{user}">'""")
    assert process.index.name('<memory user="ada">', "memory") == "memory"


def test_a_library_constant_does_not_release_a_users_word(process):
    process.load('x = ["Diabetes", f"Asthma: {x}", "## Tools"]', "site-packages/kit/words.py")
    assert process.name("## Tools") == "Tools"
    assert process.name("## Diabetes") is None
    assert process.name("Asthma: yes") is None


def test_an_installed_package_that_imports_cachewhy_is_the_application(process):
    process.load('import cachewhy\nsection("Task list")', "site-packages/shop/cli.py")
    assert process.name("## Task list") == "Task list"


FILLED = "## Divorce papers\nDear {client}, you have {count} days left."


def shown(process):
    """The name and the file that a prompt with the text of `FILLED` would give away."""
    return process.name("## Divorce papers"), process.locate("## Divorce papers")[0]


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("prompts/a.md", 'read("prompts/a.md").format(client=a, count=b)'),
        ("texts/a.md", 'T = HERE / "texts" / "a.md"\nfill(T, {"client": a, "count": b})'),
        ("prompts/a.md", 'load_prompt("a", client=a, count=b)'),
        ("a.txt", 'read(f"{HERE}/a.txt").replace("{client}", a).replace("{count}", b)'),
        ("views/a.j2", 'Loader("views").get("a.j2").render(**values)'),
        ("templates/mail/a.md.j2", 'render_template("mail/a.md.j2", **values)'),
    ],
)
def test_a_file_that_the_code_names_and_fills_is_a_template(process, file, source):
    process.file(file, FILLED)
    process.load(source)
    assert shown(process) == ("Divorce papers", f"{file}:1")


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("prompts/ada.md", 'read(Path("prompts") / name)'),
        ("templates/ada.j2", 'Loader("templates").get(f"{name}.j2")'),
        ("templates/ada_prompt.txt", 'open(f"templates/{name}_prompt.txt")'),
        ("templates/ada/a.j2", 'open(f"templates/{name}/a.j2")'),
        ("templates/admin/a.j2", 'role = "admin"\nopen(f"templates/{name}/a.j2")'),
        ("templates/content.md", 'message["content"] = open(f"templates/{name}.md")'),
        ("prompts/system.ada.md", 'load_prompt("system")'),
        ("templates/a.j2", 'open("prompts/a.j2")'),
        ("prompts/ada.j2", '# such as "prompts/ada.j2"'),
        ("a.j2", 'open("a.j2", "w")'),
        ("prompts/a.j2", 'SAVED = Path("prompts/a.j2")\nSAVED.write_text(x)'),
        ("prompts/a.j2", 'HOME = Path("prompts")\n(HOME / name).write_text(x)\nopen("a.j2")'),
    ],
)
def test_a_file_that_a_user_named_or_wrote_gives_nothing_away(process, file, source):
    process.file(file, FILLED)
    process.load(f"{source}\ntext.format(client=a, count=b)")
    assert shown(process) == (None, "")


@pytest.mark.parametrize("text", [FILLED, "## Divorce papers"])
@pytest.mark.parametrize("file", ["memory.md", "prompts/notes.md", "templates/user_prompt.txt"])
def test_a_file_that_the_code_names_and_does_not_fill_keeps_its_headings(process, file, text):
    process.file(file, text)
    process.load(f'send(client=a, notes=read("{file}"))')
    assert shown(process) == (None, f"{file}:1")


def test_a_users_version_of_a_template_keeps_its_headings(process):
    process.file("custom/a.j2", FILLED)
    process.file("templates/a.j2", "## Task list")
    process.load('Loader(["custom", "templates"]).get("a.j2")')
    assert process.name("## Divorce papers") is None


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
@pytest.mark.parametrize(("tracked", "name"), [(FILLED, "Divorce papers"), ("## Tasks", None)])
def test_a_template_in_git_counts_while_it_is_as_git_has_it(process, caplog, hashes, tracked, name):
    process.file("prompts/a.j2", tracked)
    for command in (["init", "-q", f"--object-format={hashes}"], ["add", "."]):
        subprocess.run(["git", *command], cwd=process.root, check=True)
    process.file("prompts/a.j2", FILLED)
    process.load('read("prompts/a.j2")')
    assert shown(process) == (name, "prompts/a.j2:1")
    assert ("headings of prompts/a.j2" in caplog.text) == (name is None)


@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_a_template_that_did_not_arrive_with_the_code_keeps_its_headings(
    process, monkeypatch, order
):
    monkeypatch.setattr(templates, "_DEPLOY_SECONDS", 0.01)
    for file, text in [("prompts/a.j2", FILLED), ("app.py", 'read("prompts/a.j2")')][::order]:
        process.file(file, text)
        time.sleep(0.05)
    spec = spec_from_file_location("app", process.root / "app.py")
    process.modules["app"] = module_from_spec(spec)
    process.index.refresh()
    assert shown(process) == (None, "prompts/a.j2:1")


def test_each_module_has_the_template_of_that_name_beside_it(process):
    for agent in ("billing", "sales"):
        process.file(f"{agent}/prompt.j2", f"## Open {agent} cases")
        process.load('Path(__file__).with_name("prompt.j2")', f"{agent}/agent.py")
    assert process.name("## Open billing cases") == "Open billing cases"
    assert process.name("## Open sales cases") == "Open sales cases"


@pytest.mark.parametrize(("file", "name"), [("a.j2", "Divorce papers"), ("notes.md", None)])
def test_only_a_template_vouches_for_what_it_includes(process, file, name):
    process.file(f"templates/{file}", '{% include "parts/b.j2" %}')
    process.file("templates/parts/b.j2", FILLED)
    process.load(f'read("{file}")')
    assert process.name("## Divorce papers") == name


@pytest.mark.parametrize(("installed", "name"), [(FILLED, "Divorce papers"), ("## Notes", None)])
def test_an_installed_file_counts_while_it_is_as_it_was_installed(process, installed, name):
    digest = urlsafe_b64encode(sha256(installed.encode()).digest()).decode().rstrip("=")
    process.file("site-packages/shop-1.dist-info/RECORD", f"shop/a.md,sha256={digest},9")
    process.file("site-packages/shop/a.md", FILLED)
    process.load("import cachewhy", "site-packages/shop/cli.py")
    assert process.name("## Divorce papers") == name


def test_a_file_changed_since_the_process_began_is_not_a_template(process):
    os.utime(process.file("prompts/a.j2", FILLED), (0, time.time() + 1))
    process.load('read("prompts/a.j2")')
    assert shown(process) == (None, "")


def test_the_users_working_directory_is_not_searched(process, monkeypatch):
    monkeypatch.chdir(process.file("theirs/prompts/a.j2", FILLED).parents[1])
    process.load('read("prompts/a.j2")')
    assert shown(process) == (None, "")


LONG = " ".join(f"Rule {number} is to stay calm and kind." for number in range(250))


@pytest.mark.parametrize(
    "text",
    [
        f"@ is your customer. {LONG}",
        f"@, {LONG}",
        f"You are Max, helping @ today. {LONG}",
        f"Hi @! {LONG}",
        f"I @ {LONG}",
        f"{LONG} Greet @ by name. {LONG}",
        f"{LONG} Greet @",
        f"@ {LONG} Greet @",
        f"@, {LONG} @.",
        f"@'s agent, {'你要保持冷静和友善。' * 200}@",
        f"@{'你要保持冷静和友善。' * 200}@",
    ],
    ids=lambda text: f"{text[:12]}…{text[-8:]}",
)
@pytest.mark.parametrize(
    "write",
    [
        lambda text: f'x = f"{text.replace("@", "{user.name}")}"',
        lambda text: f'x = "{text.replace("@", "{name}")}".format(name=name)',
        lambda text: f'x = Template("{text.replace("@", "{{ user.name | title }}")}")',
        lambda text: f'x = "{text.replace("@", "%(name)s")}" % values',
        lambda text: 'x = "' + text.replace("@", '" + name + "') + '"',
        lambda text: "x = (" + "\n".join(f'f"{row}"' for row in rows_of(text)) + ")",
        lambda text: 'x = f"""' + "\\\n".join(rows_of(text)) + '"""',
        lambda text: 'x = " ".join([' + ",".join(f'f"{r}"' for r in rows_of(text, " ")) + "])",
    ],
    ids=["f-string", "format", "jinja", "percent", "plus", "adjacent", "continued", "joined"],
)
def test_a_long_paragraph_with_one_word_filled_in_is_located(process, text, write):
    process.load(write(text))
    assert process.locate(text.replace("@", "Ada Lovelace")) == ["app.py:1"]


@pytest.mark.parametrize("role", ["{name} support agent", "the support agent of {name}"])
def test_a_string_that_a_framework_puts_inside_a_line_is_located(process, role):
    process.load(f'Agent(\nrole=f"{role}",\nbackstory="{LONG}")')
    assert process.locate(f"You are {role.format(name='Ada')}. {LONG}") == ["app.py:2"]


@pytest.mark.parametrize("repeats", [1, 20])
def test_the_sentence_with_a_value_is_found_anywhere_in_a_long_paragraph(process, repeats):
    rules = "Answer every question with patience and care. "
    process.load(f'x = "{rules}" * n\nx += f"The harbour is {{state}} this morning. "\nx += end')
    line = f"{rules * repeats}The harbour is calm this morning. Goodbye."
    assert process.locate(line) == ["app.py:2"]


def test_a_phrase_in_prose_is_chance(process):
    process.load('x = f"{name} support agent"')
    assert process.locate("I spoke to your support agent, who hung up.") == [""]


def rows_of(text, separator=""):
    pieces = text.split(separator) if separator else list(text)
    rows = (separator.join(pieces[start : start + 70]) for start in range(0, len(pieces), 70))
    return [row.replace("@", "{name}") for row in rows]


def test_odd_modules_are_left_alone(process):
    spec = spec_from_file_location("lazy", process.file("lazy.py", "raise SystemExit"))
    spec.loader = LazyLoader(spec.loader)
    lazy = module_from_spec(spec)
    spec.loader.exec_module(lazy)
    gone = ModuleType("gone")
    gone.__file__ = str(process.root / "gone.py")
    process.modules.update(
        lazy=lazy, gone=gone, none=None, sys=sys, bare=module_from_spec(ModuleSpec("bare", None))
    )
    process.load('x = f"Current time: {x}" +', "broken.py")
    process.load('x = f"Current time: {x}", "\\d"')
    with warnings.catch_warnings(action="error"):
        assert process.locate("Current time: 1") == ["app.py:1"]


def test_nothing_is_claimed_while_a_possible_origin_is_unread(process, monkeypatch):
    process.load('x = f"Current time: {x}"', "one.py")
    process.load('x = f"Current time: {x}"', "two.py")
    monkeypatch.setattr(catalog, "_PARSE_SECONDS", 0)
    assert process.locate("Current time: 1") == [""]
    process.index.refresh()
    assert process.locate("Current time: 1") == ["one.py:1, two.py:1"]


def test_a_line_that_would_make_a_regex_backtrack_does_not_hang(process):
    process.load('x = f"Current time: {a} {b} {c} {d} {e} {f} zone {g}."')
    assert process.locate("Current time: " + "a " * 500_000 + ".") == [""]


def test_an_item_is_located_where_it_was_written_and_not_where_it_got_its_bullet(process):
    source = """
        def build(now):
            notes = [f"The current time is {now}."]
            text = "<additional_information>"
            for note in notes:
                text += f"\\n- {note}"
    """
    process.load(source, "site-packages/agno/messages.py")
    _, item = process.locate("<additional_information>", "- The current time is 12:00.")
    assert item == "agno/messages.py:2 in build (library agno)"
