"""Which headings `--code` lets the proxy name."""

import pytest

from cachewhy_collector.proxy.code import FolderIndex

APP = """
import { rules } from "./prompts/rules.js";
const system = render(readFileSync("prompts/a.md"), { name, tasks });
const theirs = readFileSync(`templates/${customer}`) + readFileSync(join(dir, "prompts", customer));
const UPLOAD_DIR = process.env.UPLOADS ?? "./uploads";
const notes = readFileSync("prompts/notes.md");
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
        ("chats.json", '["## Notes for Ada"]'),
        ("a.js", '// "## Notes for Ada"\n/* "## Notes for Ada" */'),
        ("node_modules/a.js", '"## Notes for Ada"'),
        (".cache/a.js", '"## Notes for Ada"'),
    ],
)
def test_data_comments_and_dependencies_name_nothing(tmp_path, file, source):
    assert name_from(tmp_path, file, source) is None
