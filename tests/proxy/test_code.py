"""Which headings `--code` lets the proxy name."""

import pytest

from cachewhy_collector.proxy.code import FolderIndex


def name_from(folder, file, source):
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
    ],
)
def test_only_the_fixed_part_of_a_heading_is_named(tmp_path, file, source):
    assert name_from(tmp_path, file, source) == "Notes for …"


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("memory/ada.md", "## Notes for Ada"),
        ("chats.json", '["## Notes for Ada"]'),
        ("a.js", '// "## Notes for Ada"\n/* "## Notes for Ada" */'),
        ("node_modules/a.js", '"## Notes for Ada"'),
        (".cache/a.js", '"## Notes for Ada"'),
    ],
)
def test_data_comments_and_dependencies_name_nothing(tmp_path, file, source):
    assert name_from(tmp_path, file, source) is None
