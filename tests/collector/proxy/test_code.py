"""Which headings `--code` lets the proxy name."""

import subprocess

import pytest

from cachewhy_collector.proxy.code import FolderIndex

APP = """
import { rules } from "./prompts/rules.js";
const system = render(readFileSync("prompts/a.md"), { name, tasks });
const theirs = readFileSync(`templates/${customer}`) + readFileSync(join(dir, "prompts", customer));
const UPLOAD_DIR = process.env.UPLOADS ?? "./uploads";
const notes = readFileSync("prompts/notes.md");
const RULES = `Answer from the data, and
use projects and notes with care.`;
"""


def name_from(folder, file, source):
    (folder / "app.js").write_text(APP)
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(source)
    return FolderIndex([folder]).name("## Notes for Ada", "Notes for Ada")


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.ts", "// it's a prompt\nconst p = `Hi\n## Notes for ${user.name({ a: `b` })}\n`;"),
        ("a.js", "const p = 'Hi\\n## Notes for ' + name + '\\n';"),
        ("a.go", 'p := fmt.Sprintf("Hi\\n## Notes for %s\\n", name)'),
        ("a.rs", 'format!("## Notes for {name}")'),
        ("a.rb", 'p = "## Notes for #{user.name}"'),
        ("A.java", 'var p = """\n    ## Notes for %s\n    """;'),
        ("a.py", 'p = f"## Notes for {name}"'),
        ("prompts/a.md", "## Notes for {{ name }}"),
        ("prompts/rules.js", "export const rules = `## Notes for ${name}`;"),
        ("src/main.js", 'join(dir, "src", "a.md"); const p = `## Notes for ${name}`;'),
        ("routes/chat.js", "const p = `## Notes for ${name}`;"),
    ],
)
def test_only_the_fixed_part_of_a_heading_is_named(tmp_path, file, source):
    assert name_from(tmp_path, file, source) == "Notes for …"


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("memory/ada.md", "## Notes for Ada"),
        ("prompts/ada.md", "## Notes for Ada\n{{ tasks }}"),
        ("prompts/notes.md", "## Notes for Ada"),
        ("templates/ada.hbs", "## Notes for Ada\n{{ tasks }}"),
        ("templates/ada.js", '"## Notes for Ada"'),
        ("uploads/ada/app.py", 'p = "## Notes for Ada"'),
        ("uploads/index.js", '"## Notes for Ada"'),
        ("uploads/notes.js", '"## Notes for Ada"'),
        ("data/ada/app.py", 'p = "## Notes for Ada"'),
        ("data/ada/prompts/rules.js", '"## Notes for Ada"'),
        ("projects/notes.js", '"## Notes for Ada"'),
        ("src/workspaces/index.js", '"## Notes for Ada"'),
        ("chats.json", '["## Notes for Ada"]'),
        ("a.js", '// "## Notes for Ada"\n/* "## Notes for Ada" */'),
        ("node_modules/a.js", '"## Notes for Ada"'),
        (".cache/a.js", '"## Notes for Ada"'),
    ],
)
def test_data_comments_and_dependencies_name_nothing(tmp_path, file, source):
    assert name_from(tmp_path, file, source) is None


def named(folder):
    return FolderIndex([folder]).name("## Task list", "Task list")


def write(folder, files):
    for file, text in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(text)


@pytest.mark.parametrize(
    ("main", "statement", "file"),
    [
        ("main.ts", 'import {\n  a,\n} from "./agent/texts";', "agent/texts.ts"),
        ("main.js", 'const a = require("./agent");', "agent/index.js"),
        ("main.py", "from agent import (\n    texts,\n)", "agent/texts.py"),
        ("main.py", "import agent.texts as t", "agent/texts.py"),
        ("main.go", 'import (\n\t"example.com/shop/agent"\n)', "agent/texts.go"),
        ("main.rs", "use crate::agent::{texts};", "agent/texts.rs"),
        ("main.rb", 'require_relative "agent/texts"', "agent/texts.rb"),
        ("Main.cs", "using Shop.Agent;", "Agent/Texts.cs"),
        ("main/java/shop/Main.java", "import shop.ai.Texts;", "main/java/shop/ai/Texts.java"),
    ],
)
def test_a_file_further_down_counts_once_it_is_imported(tmp_path, main, statement, file):
    write(tmp_path, {main: "", file: 'p = "## Task list"'})
    assert named(tmp_path) is None
    write(tmp_path, {main: statement})
    assert named(tmp_path) == "Task list"


@pytest.mark.parametrize(("repository", "name"), [(".", "Task list"), ("jobs", None)])
def test_git_vouches_for_a_file_but_a_users_own_repository_does_not(tmp_path, repository, name):
    write(tmp_path, {"main.js": "", "jobs/nightly.js": '"## Task list"'})
    for command in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *command], cwd=tmp_path / repository, check=True)
    assert named(tmp_path) == name
